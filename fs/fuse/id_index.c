#include "fs/fuse/id_index.h"

#include "backend/base/mem.h"

/* Ids come in runs, which the golden ratio scatters. */
static uint64_t **slot_of(const struct id_index *index, uint64_t id)
{
	size_t at = (uint32_t)(id * UINT64_C(0x9e3779b97f4a7c15) >> 32) % index->slot_count;

	while (index->slots[at] && *index->slots[at] != id)
		at = (at + 1) % index->slot_count;
	return &index->slots[at];
}

struct id_index id_index_of(void **blocks)
{
	struct id_index index = { .blocks = blocks };

	while (blocks[index.count])
		index.count++;
	index.slot_count = 2 * index.count + 1;
	index.slots = xcalloc(index.slot_count, sizeof(*index.slots));
	for (size_t i = 0; i < index.count; i++)
		*slot_of(&index, *(uint64_t *)blocks[i]) = blocks[i];
	return index;
}

void *id_index_find(const struct id_index *index, uint64_t id)
{
	return index->count ? *slot_of(index, id) : NULL;
}

void id_index_free(struct id_index *index)
{
	free(index->blocks);
	free(index->slots);
	*index = (struct id_index){ 0 };
}
