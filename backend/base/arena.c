#include "backend/base/arena.h"

#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/log.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "leasefs"
/* Address space only, taken once so that pointers stay good. The file grows into it by steps. */
#define MOST_RESERVED ((size_t)1 << (sizeof(size_t) == 8 ? 34 : 29))
#define GROWTH_STEP (256 * 1024UL)
#define SMALLEST 32
#define CLASSES 108
#define PUNCH_FROM (64 * 1024UL)

enum block_state { BLOCK_FREE, BLOCK_UNSETTLED, BLOCK_LIVE, BLOCK_HINT };

struct header {
	char magic[8];
	uint32_t format, reserved;
	uint64_t used, serial;
};

struct block_header {
	uint8_t state, kind, size_class, reserved[5];
};

static struct header *arena;
static size_t arena_size, reserved;
static int arena_fd;
static struct block_list {
	void **blocks;
	size_t count;
} free_lists[CLASSES], survivors[ARENA_KINDS];

/* Four sizes to each doubling: 32, 40, 48, 56, 64, 80... */
static size_t class_size(unsigned size_class)
{
	return ((size_t)SMALLEST + size_class % 4 * (SMALLEST / 4)) << (size_class / 4);
}

static struct block_header *header_of(const void *block)
{
	return (struct block_header *)block - 1;
}

/* The block after `block`, or the first for NULL; NULL at the end. */
static struct block_header *following(const struct block_header *block)
{
	char *next = block ? (char *)block + class_size(block->size_class) : (char *)(arena + 1);

	return next < (char *)arena + arena->used ? (struct block_header *)(void *)next : NULL;
}

static bool is_committed(const struct block_header *block)
{
	return block->state == BLOCK_LIVE || block->state == BLOCK_HINT;
}

void arena_fence(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

int arena_create(struct err *err)
{
	const struct header empty = { MAGIC, ARENA_FORMAT, 0, sizeof(empty), 1 };
	AUTO_CLOSE int fd = memfd_create("leasefs", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, GROWTH_STEP) < 0 ||
	    file_write_all(fd, &empty, sizeof(empty)) < 0)
		return err_sys(err, "cannot create shared memory");
	return fd_take(&fd);
}

/* Opens as much of the mapping as the file has, after growing that to hold `needed` bytes. */
static void make_usable(size_t needed)
{
	struct stat status;
	bool usable = needed <= reserved && fstat(arena_fd, &status) == 0 &&
		      (size_t)status.st_size <= reserved;

	arena_size = usable ? (size_t)status.st_size : 0;
	if (usable && needed > arena_size) {
		arena_size = (needed + GROWTH_STEP - 1) / GROWTH_STEP * GROWTH_STEP;
		usable = ftruncate(arena_fd, (off_t)arena_size) == 0;
	}
	if (!usable || mprotect(arena, arena_size, PROT_READ | PROT_WRITE) < 0) {
		log_error("out of shared memory");
		abort();
	}
}

int arena_attach(int fd, struct err *err)
{
	struct header found;
	struct rlimit limit;
	void *mapping;

	if (pread(fd, &found, sizeof(found), 0) != sizeof(found))
		return err_sys(err, "cannot read shared memory");
	if (memcmp(found.magic, MAGIC, sizeof(found.magic)) != 0 || found.format != ARENA_FORMAT)
		return err_set(err,
			       "the running mount has format %u, and this leasefs knows only %d",
			       found.format, ARENA_FORMAT);
	reserved = MOST_RESERVED;
	if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur / 4 < reserved)
		reserved = (size_t)limit.rlim_cur / 4 / GROWTH_STEP * GROWTH_STEP;
	mapping = mmap(NULL, reserved, PROT_NONE, MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (mapping == MAP_FAILED)
		return err_sys(err, "cannot map shared memory");
	madvise(mapping, reserved, MADV_DONTDUMP);
	arena = mapping;
	arena_fd = fd;
	make_usable(0);
	return 0;
}

void arena_lock_in_advance(void)
{
	harden_lock_in_advance(arena, reserved);
}

static void recycle(struct block_header *block)
{
	struct block_list *list = &free_lists[block->size_class];
	size_t len = class_size(block->size_class) - sizeof(*block);

	if (block->state != BLOCK_FREE) {
		block->state = BLOCK_UNSETTLED;
		arena_fence();
		explicit_bzero(block + 1, len);
		if (len >= PUNCH_FROM)
			fallocate(arena_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				  (char *)(block + 1) - (char *)arena, (off_t)len);
		arena_fence();
		block->state = BLOCK_FREE;
	}
	*PUSH(list->blocks, list->count) = block;
}

void arena_recover(void)
{
	make_usable(0);
	for (size_t i = 0; i < CLASSES; i++)
		free_lists[i].count = 0;
	for (struct block_header *block = NULL; (block = following(block));)
		if (!is_committed(block))
			recycle(block);
		else if (block->kind >= ARENA_NODE && block->kind < ARENA_KINDS)
			*PUSH(survivors[block->kind].blocks, survivors[block->kind].count) =
				block + 1;
}

void **arena_survivors(enum arena_kind kind, size_t *count)
{
	struct block_list taken = survivors[kind];

	survivors[kind] = (struct block_list){ 0 };
	*count = taken.count;
	return taken.blocks;
}

static struct block_header *extend(unsigned size_class)
{
	struct block_header *block = (void *)((char *)arena + arena->used);
	size_t end = size_class < CLASSES ? (size_t)arena->used + class_size(size_class) : SIZE_MAX;

	if (end > arena_size)
		make_usable(end);
	*block = (struct block_header){ .state = BLOCK_FREE, .size_class = (uint8_t)size_class };
	arena_fence();
	arena->used += class_size(size_class);
	return block;
}

void *arena_alloc(enum arena_kind kind, size_t size)
{
	unsigned size_class = 0;
	struct block_header *block;

	while (size_class < CLASSES && class_size(size_class) - sizeof(*block) < size)
		size_class++;
	if (size_class < CLASSES && free_lists[size_class].count)
		block = free_lists[size_class].blocks[--free_lists[size_class].count];
	else
		block = extend(size_class);
	block->kind = (uint8_t)kind;
	block->state = BLOCK_UNSETTLED;
	arena_fence();
	return block + 1;
}

static void commit_as(void *block, enum block_state state)
{
	arena_fence();
	header_of(block)->state = (uint8_t)state;
	arena_fence();
}

void arena_commit(void *block)
{
	commit_as(block, BLOCK_LIVE);
}

void arena_commit_hint(void *block)
{
	commit_as(block, BLOCK_HINT);
}

void arena_free(void *block)
{
	if (block)
		recycle(header_of(block));
}

void *arena_next(enum arena_kind kind, const void *after)
{
	for (struct block_header *block = after ? header_of(after) : NULL;
	     (block = following(block));)
		if (is_committed(block) && block->kind == kind)
			return block + 1;
	return NULL;
}

void *arena_singleton(enum arena_kind kind, size_t size)
{
	void *block = arena_next(kind, NULL);

	if (!block) {
		block = arena_alloc(kind, size);
		arena_commit(block);
	}
	return block;
}

uint64_t arena_serial(void)
{
	uint64_t serial = ++arena->serial;

	arena_fence();
	return serial;
}

void arena_lock_growth(void)
{
	harden_lock_growth(arena, (size_t)arena->used);
}
