/* Many small allocations that are freed together. Zero-initialise it. One thread at a time. */
#pragma once

#include <stddef.h>

struct pool {
	struct pool_block *blocks;
	char *next;
	size_t room;
	size_t size; /* of all its blocks */
};

/* Zeroed, and aligned for pointers and 64-bit numbers. */
void *pool_alloc(struct pool *pool, size_t size) __attribute__((returns_nonnull));
/* A copy with a NUL after it. */
char *pool_copy(struct pool *pool, const void *data, size_t len) __attribute__((returns_nonnull));
void pool_free(struct pool *pool);
