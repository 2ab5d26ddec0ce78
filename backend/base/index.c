/* Open addressing with linear probing. */
#include "backend/base/index.h"

#include "backend/base/mem.h"

#include <sodium.h>
#include <string.h>

#define LEAST_CAPACITY 16
/* 2^64 divided by the golden ratio: it spreads a run of numbers evenly. */
#define SPREAD UINT64_C(0x9e3779b97f4a7c15)

static uint32_t hash_of(const struct index *index, struct index_key key)
{
	uint64_t hash = 0;

	if (key.name)
		crypto_shorthash((unsigned char *)&hash, (const unsigned char *)key.name,
				 strlen(key.name), index->secret);
	return (uint32_t)((hash + key.number) * SPREAD >> 32);
}

static size_t home_of(const struct index *index, uint32_t hash)
{
	return (size_t)((uint64_t)hash * index->capacity >> 32);
}

static size_t after(const struct index *index, size_t at)
{
	return at + 1 < index->capacity ? at + 1 : 0;
}

static bool is_same(struct index_key a, struct index_key b)
{
	return a.number == b.number && streq(a.name, b.name);
}

/* The slot that has the key, or the empty one that would. */
static size_t find(const struct index *index, struct index_key key, uint32_t hash)
{
	size_t at = home_of(index, hash);

	while (index->slots[at] &&
	       (index->hashes[at] != hash || !is_same(index->key_of(index->slots[at]), key)))
		at = after(index, at);
	return at;
}

/* No other item has its key. */
static void put_back(struct index *index, void *item, uint32_t hash)
{
	size_t at = home_of(index, hash);

	while (index->slots[at])
		at = after(index, at);
	index->slots[at] = item;
	index->hashes[at] = hash;
}

void index_reserve(struct index *index, size_t count)
{
	struct index old = *index;

	/* A fifth of the slots stays empty. */
	if (count + count / 4 < old.capacity)
		return;
	if (!old.capacity)
		randombytes_buf(index->secret, sizeof(index->secret));
	index->capacity = count + count / 4 + old.capacity / 2 + LEAST_CAPACITY;
	index->slots = xcalloc(index->capacity, sizeof(*index->slots));
	index->hashes = xcalloc(index->capacity, sizeof(*index->hashes));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i])
			put_back(index, old.slots[i], old.hashes[i]);
	index_clear(&old);
}

void index_clear(struct index *index)
{
	free(index->slots);
	free(index->hashes);
	*index = (struct index){ .key_of = index->key_of };
}

void *index_get(const struct index *index, struct index_key key)
{
	return index->count ? index->slots[find(index, key, hash_of(index, key))] : NULL;
}

void index_put(struct index *index, void *item)
{
	struct index_key key = index->key_of(item);
	uint32_t hash;
	size_t at;

	index_reserve(index, index->count + 1);
	hash = hash_of(index, key);
	at = find(index, key, hash);
	index->count += !index->slots[at];
	index->slots[at] = item;
	index->hashes[at] = hash;
}

void index_remove(struct index *index, const void *item)
{
	struct index_key key = index->key_of(item);
	size_t at = index->count ? find(index, key, hash_of(index, key)) : 0;

	if (!index->count || index->slots[at] != item)
		return;
	index->slots[at] = NULL;
	index->count--;
	/* A search for those that follow would stop at the gap. */
	while (index->slots[at = after(index, at)]) {
		void *follower = index->slots[at];

		index->slots[at] = NULL;
		put_back(index, follower, index->hashes[at]);
	}
}
