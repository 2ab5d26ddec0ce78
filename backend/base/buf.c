#include "backend/base/buf.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* malloc() gives no less. */
#define SMALLEST 24

char *buf_reserve(struct buf *buf, size_t len)
{
	size_t capacity, kept = buf->len;
	char *data;

	if (len > SIZE_MAX / 4 - buf->len)
		abort();
	if (buf->data && buf->len + len < buf->capacity)
		return buf->data + buf->len;
	capacity = buf->len + len < SMALLEST ? SMALLEST : buf->len + len + 1;
	if (capacity < 2 * buf->capacity)
		capacity = 2 * buf->capacity;
	/* Not realloc(): the static notifier's would leave the old bytes behind. */
	data = xcalloc(capacity, 1);
	memcpy(data, buf_str(buf), kept);
	buf_free(buf);
	*buf = (struct buf){ .data = data, .len = kept, .capacity = capacity };
	return data + kept;
}

void buf_commit(struct buf *buf, size_t len)
{
	if (len >= buf->capacity - buf->len)
		abort();
	buf->len += len;
	buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
	if (len == 0)
		return;
	memcpy(buf_reserve(buf, len), data, len);
	buf_commit(buf, len);
}

void buf_add_str(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char byte)
{
	*buf_reserve(buf, 1) = byte;
	buf_commit(buf, 1);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list args;
	int len;

	va_start(args, format);
	len = vsnprintf(NULL, 0, format, args);
	va_end(args);
	if (len < 0)
		abort();
	va_start(args, format);
	vsnprintf(buf_reserve(buf, (size_t)len), (size_t)len + 1, format, args);
	va_end(args);
	buf_commit(buf, (size_t)len);
}

void buf_truncate(struct buf *buf, size_t len)
{
	if (len >= buf->len)
		return;
	explicit_bzero(buf->data + len, buf->len - len);
	buf->len = len;
}

void buf_consume(struct buf *buf, size_t len)
{
	size_t rest = len < buf->len ? buf->len - len : 0;

	if (rest)
		memmove(buf->data, buf->data + len, rest);
	buf_truncate(buf, rest);
}

const char *buf_str(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

bool buf_equal(const struct buf *a, const struct buf *b)
{
	return a->len == b->len &&
	       (a->data == b->data || memcmp(buf_str(a), buf_str(b), a->len) == 0);
}

char *buf_take(struct buf *buf)
{
	char *data = buf->data ? buf->data : xcalloc(1, 1);

	*buf = (struct buf){ 0 };
	return data;
}

void buf_free(struct buf *buf)
{
	if (buf->data)
		explicit_bzero(buf->data, buf->capacity);
	free(buf->data);
	*buf = (struct buf){ 0 };
}
