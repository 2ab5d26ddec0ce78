#include "backend/base/harden.h"

#include "backend/base/log.h"

#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_HEAP_IN_ADVANCE (1536UL << 20)

static bool all_locked, warned;
static char *heap_locked_to;
static size_t shared_locked;

void harden_process(void)
{
	prctl(PR_SET_DUMPABLE, 0);
}

void harden_raise_lock_limit(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	if (setrlimit(RLIMIT_MEMLOCK, &limit) < 0 && getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_MEMLOCK, &limit);
	}
}

static rlim_t limit_on(int resource)
{
	struct rlimit limit = { 0 };

	getrlimit((unsigned)resource, &limit);
	return limit.rlim_cur;
}

/* MCL_FUTURE under a limit would turn later allocations into failures, so prove there is none. */
static bool lock_is_unlimited(void)
{
	size_t len;
	void *probe;
	bool unlimited;

	harden_raise_lock_limit();
	if (limit_on(RLIMIT_MEMLOCK) == RLIM_INFINITY)
		return true;
	len = (size_t)limit_on(RLIMIT_MEMLOCK) + (size_t)getpagesize();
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

static void use_only_the_heap(void)
{
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
}

/* Pages that are never touched cost nothing, but the kernel refuses room far beyond its memory. */
void harden_lock_in_advance(void *shared, size_t len)
{
	size_t room = (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)getpagesize(), heap_len;

	if (!lock_is_unlimited() || limit_on(RLIMIT_MEMLOCK) == RLIM_INFINITY)
		return;
#ifdef __SANITIZE_ADDRESS__
	/* It has a heap of its own, and ignores locks. */
	all_locked = true;
	return;
#endif
	use_only_the_heap();
	if (limit_on(RLIMIT_AS) == RLIM_INFINITY && limit_on(RLIMIT_DATA) == RLIM_INFINITY) {
		/* More than is free, so that the heap grows. */
		void *volatile block;

		mallopt(M_TOP_PAD,
			(int)(room < MOST_HEAP_IN_ADVANCE ? room : MOST_HEAP_IN_ADVANCE));
		block = malloc(mallinfo2().fordblks + 1);
		free(block);
		mallopt(M_TOP_PAD, 128 * 1024);
	}
	heap_len = mallinfo2().arena;
	if (heap_len && mlock2((char *)sbrk(0) - heap_len, heap_len, MLOCK_ONFAULT) == 0)
		heap_locked_to = sbrk(0);
	if (mlock2(shared, len, MLOCK_ONFAULT) == 0)
		shared_locked = len;
}

bool harden_lock_memory(void)
{
	size_t heap_len;

	/* One heap for all threads: it is smaller, and a single range to lock. */
	mallopt(M_ARENA_MAX, 1);
	/* Fixed, or glibc raises it and keeps what a burst used; locked pages cannot be trimmed
	 * later. */
	mallopt(M_MMAP_THRESHOLD, 64 * 1024);
	all_locked |= lock_is_unlimited() && mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0;
	if (all_locked || heap_locked_to)
		return true;
	use_only_the_heap();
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
