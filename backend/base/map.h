/*
 * An ordered map from byte strings to pointers, on libc's balanced tree: no input can make it slow.
 * Zero-initialise it. Keys are copied; values stay the caller's and are never NULL.
 */
#pragma once

#include <stddef.h>

struct map {
	void *root;
	size_t count;
};

/* NULL if absent. */
void *map_get(const struct map *map, const void *key, size_t len);
/* Both return the value that was there, or NULL. */
void *map_put(struct map *map, const void *key, size_t len, void *value);
void *map_remove(struct map *map, const void *key, size_t len);

void *map_get_str(const struct map *map, const char *key);
void *map_put_str(struct map *map, const char *key, void *value);
void *map_remove_str(struct map *map, const char *key);

/* The values in key order, then NULL. The caller frees the array, and may change the map. */
void **map_values(const struct map *map);
/* Empties the map, passing each value to `release` unless that is NULL. */
void map_clear(struct map *map, void (*release)(void *value));
