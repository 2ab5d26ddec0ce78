/*
 * Replaces free() and realloc() for the whole program, so that the copies of a secret made by
 * jansson, libcurl, OpenSSL, PCRE2, libyaml and stdio are wiped like our own. Not every one of
 * them has an allocator hook. Sanitized builds leave this file out: they bring their own allocator.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* That of the malloc() in use, which LD_PRELOAD may have replaced. */
static void (*real_free)(void *memory);

/* Before there are threads. Another library's constructor may call free() earlier still. */
__attribute__((constructor)) static void find_real_free(void)
{
	static volatile bool asked;

	if (asked)
		return;
	asked = true;
	real_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
}

void free(void *memory)
{
	if (!memory)
		return;
	explicit_bzero(memory, malloc_usable_size(memory));
	find_real_free();
	if (real_free)
		real_free(memory);
}

void *realloc(void *old, size_t size)
{
	size_t old_size = malloc_usable_size(old);
	void *moved;

	if (old && size <= old_size && size >= old_size / 2)
		return old;
	moved = malloc(size ? size : 1);
	if (moved && old) {
		memcpy(moved, old, size < old_size ? size : old_size);
		free(old);
	}
	return moved;
}
