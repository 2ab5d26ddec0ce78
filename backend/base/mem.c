#include "backend/base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SMALL 1024

static void write_directly(const char *line, size_t len, bool urgent UNUSED)
{
	(void)!write(STDERR_FILENO, line, len);
}

void (*mem_complain)(const char *line, size_t len, bool urgent) = write_directly;

static void *checked(void *memory)
{
	static const char complaint[] = "leasefs: out of memory\n";

	if (!memory) {
		mem_complain(complaint, sizeof(complaint) - 1, true);
		abort();
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	void *memory;

	if (count > SMALL || size > SMALL || count * size > SMALL)
		return checked(calloc(count ? count : 1, size ? size : 1));
	/* Unlike calloc(), malloc() takes the block that was freed last, which is still in the
	 * cache. */
	memory = checked(malloc(count && size ? count * size : 1));
	explicit_bzero(memory, count * size);
	return memory;
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *xmemdup(const void *data, size_t len)
{
	char *copy = xcalloc(len + 1, 1);

	if (len)
		memcpy(copy, data, len);
	return copy;
}

char *xstrdup(const char *text)
{
	return text ? xmemdup(text, strlen(text)) : NULL;
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return checked(text);
}

void *xgrow(void *array, size_t len, size_t size)
{
	/* The capacity is the next power of two, so it need not be stored. */
	if ((len & (len - 1)) == 0)
		array = xreallocarray(array, len ? 2 * len : 1, size);
	memset((char *)array + len * size, 0, size);
	return array;
}

bool streq(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *str_after(const char *text, const char *prefix)
{
	size_t len = strlen(prefix);

	return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

void mem_cleanup(void *pointer_to_pointer)
{
	free(*(void **)pointer_to_pointer);
}
