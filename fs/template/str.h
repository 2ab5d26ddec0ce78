/* Go's strings: any bytes with a length, read as UTF-8 where that matters. Any thread. */
#pragma once

#include "backend/base/buf.h"

#include <stdint.h>

/* Borrowed bytes. `data` is never NULL, and no NUL need follow. */
struct str {
	const char *data;
	size_t len;
};

#define RUNE_ERROR 0xfffdU
#define RUNE_MAX 0x10ffffU

struct str str_of(const char *text);
struct str str_of_buf(const struct buf *buf);
struct str str_slice(struct str str, size_t start, size_t end);
struct str str_from(struct str str, size_t start);
void str_append(struct buf *out, struct str str);
void str_repeat(struct buf *out, char byte, size_t count);

int str_compare(struct str a, struct str b);
bool str_is(struct str str, const char *text);
bool str_starts(struct str str, struct str prefix);
bool str_ends(struct str str, struct str suffix);
/* Splits around the first `separator`. Without one: false, all in `before` and nothing `after`. */
bool str_cut(struct str str, struct str separator, struct str *before, struct str *after);
/* Without Unicode's white space at either end. */
struct str str_trim_space(struct str str);

/* The rune at `*at`, which moves past it. An invalid byte is RUNE_ERROR, one byte long. */
uint32_t rune_next(struct str str, size_t *at);
/* The same for the rune that ends at `*at`. */
uint32_t rune_previous(struct str str, size_t *at);
size_t rune_count(struct str str);
bool rune_valid(uint64_t rune);
/* An invalid rune is written as RUNE_ERROR. */
void rune_append(struct buf *out, uint64_t rune);
bool str_valid_utf8(struct str str);

/* Reads exactly `count` digits of `base` at `*at`, which moves past them. */
bool str_read_digits(struct str str, size_t *at, size_t count, unsigned base, uint32_t *number);
/* Reads what follows JSON's \u, and its second half if it has one. False for a lone surrogate. */
bool str_read_utf16(struct str str, size_t *at, uint32_t *rune);
/* The value of a digit or an ASCII letter, or 36. */
unsigned str_digit_value(char byte);
/* strchr() that does not find NUL. */
bool str_has_byte(const char *set, char byte);
