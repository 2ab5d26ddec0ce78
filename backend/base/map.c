#include "backend/base/map.h"

#include "backend/base/mem.h"

#include <search.h>
#include <string.h>

struct slot {
	const void *key; /* in a stored slot, the bytes after it */
	size_t len;
	void *value;
};

static int compare(const void *left, const void *right)
{
	const struct slot *a = left, *b = right;
	int order = memcmp(a->key, b->key, a->len < b->len ? a->len : b->len);

	return order ? order : (a->len > b->len) - (a->len < b->len);
}

static struct slot *find(const struct map *map, const void *key, size_t len)
{
	struct slot wanted = { .key = key, .len = len };
	struct slot **found = tfind(&wanted, &map->root, compare);

	return found ? *found : NULL;
}

void *map_get(const struct map *map, const void *key, size_t len)
{
	struct slot *slot = find(map, key, len);

	return slot ? slot->value : NULL;
}

void *map_put(struct map *map, const void *key, size_t len, void *value)
{
	struct slot *slot = xcalloc(1, sizeof(*slot) + len), **stored;
	void *old;

	*slot = (struct slot){ .key = memcpy(slot + 1, key, len), .len = len };
	stored = tsearch(slot, &map->root, compare);
	if (!stored)
		abort();
	if (*stored == slot)
		map->count++;
	else
		free(slot);
	old = (*stored)->value;
	(*stored)->value = value;
	return old;
}

void *map_remove(struct map *map, const void *key, size_t len)
{
	AUTO_FREE struct slot *slot = find(map, key, len);

	if (!slot)
		return NULL;
	tdelete(slot, &map->root, compare);
	map->count--;
	return slot->value;
}

void *map_get_str(const struct map *map, const char *key)
{
	return map_get(map, key, strlen(key));
}

void *map_put_str(struct map *map, const char *key, void *value)
{
	return map_put(map, key, strlen(key), value);
}

void *map_remove_str(struct map *map, const char *key)
{
	return map_remove(map, key, strlen(key));
}

static void collect(const void *node, VISIT visit, void *cursor)
{
	void ***next = cursor;

	if (visit == postorder || visit == leaf)
		*(*next)++ = (*(struct slot *const *)node)->value;
}

void **map_values(const struct map *map)
{
	void **values = xcalloc(map->count + 1, sizeof(*values)), **next = values;

	twalk_r(map->root, collect, &next);
	return values;
}

void map_clear(struct map *map, void (*release)(void *value))
{
	AUTO_FREE void **values = release ? map_values(map) : NULL;

	tdestroy(map->root, free);
	*map = (struct map){ 0 };
	for (size_t i = 0; release && values[i]; i++)
		release(values[i]);
}
