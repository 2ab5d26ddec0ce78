/* Open addressing with linear probing. */
#include "backend/base/index.h"

#include "backend/base/mem.h"

#include <sodium.h>
#include <string.h>

#define LEAST_CAPACITY 16
/* 2^64 divided by the golden ratio: it spreads a run of numbers evenly. */
#define SPREAD UINT64_C(0x9e3779b97f4a7c15)

static size_t home_of(const struct index *index, struct index_key key)
{
	uint64_t hash = 0;

	if (key.name)
		crypto_shorthash((unsigned char *)&hash, (const unsigned char *)key.name,
				 strlen(key.name), index->secret);
	return (size_t)((hash + key.number) * SPREAD >> (64 - __builtin_ctzll(index->capacity)));
}

static size_t after(const struct index *index, size_t at)
{
	return (at + 1) & (index->capacity - 1);
}

/* The slot that has the key, or the empty one that would. */
static size_t find(const struct index *index, struct index_key key)
{
	size_t at = home_of(index, key);

	for (; index->slots[at]; at = after(index, at)) {
		struct index_key found = index->key_of(index->slots[at]);

		if (found.number == key.number && streq(found.name, key.name))
			break;
	}
	return at;
}

static void place(struct index *index, void *item)
{
	void **slot = &index->slots[find(index, index->key_of(item))];

	index->count += !*slot;
	*slot = item;
}

static void grow(struct index *index)
{
	AUTO_FREE void **old = index->slots;
	size_t old_capacity = index->capacity;

	if (!old)
		randombytes_buf(index->secret, sizeof(index->secret));
	index->capacity = old ? 2 * old_capacity : LEAST_CAPACITY;
	index->slots = xcalloc(index->capacity, sizeof(*old));
	index->count = 0;
	for (size_t i = 0; old && i < old_capacity; i++)
		if (old[i])
			place(index, old[i]);
}

void *index_get(const struct index *index, struct index_key key)
{
	return index->count ? index->slots[find(index, key)] : NULL;
}

void index_put(struct index *index, void *item)
{
	if (3 * index->count >= 2 * index->capacity)
		grow(index);
	place(index, item);
}

void index_remove(struct index *index, const void *item)
{
	size_t at = index->count ? find(index, index->key_of(item)) : 0;

	if (!index->count || index->slots[at] != item)
		return;
	index->slots[at] = NULL;
	index->count--;
	/* A search for those that follow would stop at the gap. */
	while (index->slots[at = after(index, at)]) {
		void *follower = index->slots[at];

		index->slots[at] = NULL;
		index->count--;
		place(index, follower);
	}
}
