/*
 * Allocation that cannot fail: out of memory ends the process, and the keeper starts another.
 * Release everything with free(), which in leasefs wipes what it frees (wipe.c). Any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member)                                                        \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define UNUSED __attribute__((unused))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(mem_cleanup)

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
/* A copy with a NUL after it. */
char *xmemdup(const void *data, size_t len) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xasprintf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

/* Makes room for element `len` of an array that only this function grows, and zeroes it. */
void *xgrow(void *array, size_t len, size_t size) __attribute__((returns_nonnull));
/* Appends a zeroed element and yields its address. */
#define PUSH(array, len) ((array) = xgrow((array), (len), sizeof(*(array))), &(array)[(len)++])

/* String equality in which NULL equals only NULL. */
bool streq(const char *a, const char *b);
/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
const char *str_after(const char *text, const char *prefix);

/* Writes the last words of a process that is out of memory. The log replaces it. */
extern void (*mem_complain)(const char *line, size_t len, bool urgent);

void mem_cleanup(void *pointer_to_pointer);
