/*
 * A hash table of things that hold their own keys, for where there are too many for a map, whose
 * entries take four times the memory. It has no order, and its hash has a secret key, so no input
 * can make it slow. Set `key_of`, and zero the rest.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct index_key {
	uint64_t number;
	const char *name; /* or NULL; without one, `number` must not be anybody else's choice */
};

struct index {
	/* The same for as long as the item is in the index. */
	struct index_key (*key_of)(const void *item);
	void **slots; /* `capacity` of them, NULL where empty */
	uint32_t *hashes;
	size_t capacity, count;
	unsigned char secret[16];
};

/* NULL if absent. */
void *index_get(const struct index *index, struct index_key key);
/* Replaces any item with the same key. */
void index_put(struct index *index, void *item);
/* Does nothing unless that very item is there. */
void index_remove(struct index *index, const void *item);
/* Makes room for `count` items in all, so that adding them is quicker. */
void index_reserve(struct index *index, size_t count);
/* Empties it, and frees its memory. The items stay the caller's. */
void index_clear(struct index *index);
