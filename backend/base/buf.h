/*
 * A growing byte buffer, for everything that may hold a secret. Zero-initialise it. The bytes are
 * always followed by a NUL, and are wiped when dropped. One thread at a time.
 */
#pragma once

#include "backend/base/mem.h"

struct buf {
	char *data; /* NULL until something is added: read it through buf_str() */
	size_t len, capacity;
};

#define AUTO_BUF CLEANUP(buf_free)

void buf_add(struct buf *buf, const void *data, size_t len);
void buf_add_str(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char byte);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

/* Room for `len` more bytes at the end; buf_commit() then counts those that were written. */
char *buf_reserve(struct buf *buf, size_t len);
void buf_commit(struct buf *buf, size_t len);

/* Keeps the first `len` bytes. */
void buf_truncate(struct buf *buf, size_t len);
/* Drops the first `len` bytes. */
void buf_consume(struct buf *buf, size_t len);

/* Never NULL. */
const char *buf_str(const struct buf *buf) __attribute__((returns_nonnull));
bool buf_equal(const struct buf *a, const struct buf *b);
/* Hands the bytes to the caller, who frees them, and leaves the buffer empty. */
char *buf_take(struct buf *buf);
/* Leaves the buffer empty and usable. */
void buf_free(struct buf *buf);
