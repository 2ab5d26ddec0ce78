#include "fs/template/pool.h"

#include "backend/base/mem.h"

#include <string.h>
#include <sys/param.h>

/* Blocks grow with the pool: a parsed template of one line stays under a kilobyte. */
#define SMALLEST_BLOCK 448UL
#define LARGEST_BLOCK (64 * 1024UL)

struct pool_block {
	struct pool_block *next;
	char bytes[];
};

static char *add_block(struct pool *pool, size_t size)
{
	struct pool_block *block = xcalloc(1, sizeof(*block) + size);

	block->next = pool->blocks;
	pool->blocks = block;
	pool->size += size;
	return block->bytes;
}

void *pool_alloc(struct pool *pool, size_t size)
{
	size_t block_size = MIN(MAX(pool->size / 2, SMALLEST_BLOCK), LARGEST_BLOCK);

	size = roundup(MAX(size, 1), sizeof(double));
	if (size > pool->room) {
		if (size > block_size / 4)
			return add_block(pool, size);
		pool->next = add_block(pool, block_size);
		pool->room = block_size;
	}
	pool->next += size;
	pool->room -= size;
	return pool->next - size;
}

char *pool_copy(struct pool *pool, const void *data, size_t len)
{
	char *copy = pool_alloc(pool, len + 1);

	if (len)
		memcpy(copy, data, len);
	return copy;
}

void pool_free(struct pool *pool)
{
	while (pool->blocks) {
		struct pool_block *block = pool->blocks;

		pool->blocks = block->next;
		free(block);
	}
	*pool = (struct pool){ 0 };
}
