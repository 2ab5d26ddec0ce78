#include "backend/base/harden.h"

#include "backend/base/log.h"

#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static bool all_locked, warned;
static char *heap_locked_to;
static size_t shared_locked;

void harden_process(void)
{
	prctl(PR_SET_DUMPABLE, 0);
}

/* MCL_FUTURE under a limit would turn later allocations into failures, so prove there is none. */
static bool lock_is_unlimited(void)
{
	struct rlimit limit;
	size_t len;
	void *probe;
	bool unlimited;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
		return false;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_max == RLIM_INFINITY)
		return true;
	len = (size_t)limit.rlim_max + (size_t)getpagesize();
	probe = mmap(NULL, len, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (probe == MAP_FAILED)
		return false;
	unlimited = mlock2(probe, len, MLOCK_ONFAULT) == 0;
	munmap(probe, len);
	return unlimited;
}

/* A heap of no length is not the one in use: LD_PRELOAD has brought another allocator. */
static bool lock_range(void *start, size_t len)
{
	if (len && mlock2(start, len, MLOCK_ONFAULT) == 0)
		return true;
	if (!warned)
		log_warn("cannot lock all memory, so secrets may be swapped out; raise the limit "
			 "(ulimit -l, LimitMEMLOCK=infinity) or grant CAP_IPC_LOCK");
	warned = true;
	return false;
}

bool harden_lock_memory(void)
{
	size_t heap_len;

	/* One heap for all threads: it is smaller, and a single range to lock. */
	mallopt(M_ARENA_MAX, 1);
	/* Fixed, or glibc raises it and keeps what a burst used; locked pages cannot be trimmed
	 * later. */
	mallopt(M_MMAP_THRESHOLD, 64 * 1024);
	all_locked = lock_is_unlimited() && mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0;
	if (all_locked)
		return true;
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	heap_len = mallinfo2().arena;
	heap_locked_to = sbrk(0);
	return lock_range(heap_locked_to - heap_len, heap_len);
}

void harden_lock_growth(void *shared, size_t len)
{
	char *heap_end = sbrk(0);

	if (all_locked || warned || !heap_locked_to)
		return;
	if (heap_end > heap_locked_to &&
	    lock_range(heap_locked_to, (size_t)(heap_end - heap_locked_to)))
		heap_locked_to = heap_end;
	if (len > shared_locked && lock_range(shared, len))
		shared_locked = len;
}

__attribute__((noinline)) void harden_wipe_stack(void)
{
	char below[64 * 1024];

	explicit_bzero(below, sizeof(below));
}
