/* Finds, among blocks that begin with a uint64_t id, the one with a given id. It is quick to build.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Empty when zeroed. */
struct id_index {
	void **blocks; /* `count` of them, in any order */
	size_t count;
	uint64_t **slots;
	size_t slot_count;
};

/* Takes `blocks`, which ends with NULL. None may be freed while the index is used. */
struct id_index id_index_of(void **blocks);
void *id_index_find(const struct id_index *index, uint64_t id);
void id_index_free(struct id_index *index);
