/*
 * JSON that loses nothing. jansson alone refuses integers beyond 64 bits and NUL in a key, and
 * rounds 1.10; a secret may hold any of them. Any thread, on values that nobody is changing.
 *
 * A parsed number that is not a plain 64-bit integer is a jansson string with a mark that no JSON
 * text can produce. So on parsed values ask json_digits() before json_is_string(), walk objects
 * with json_object_keylen_foreach, and write with json_write(), never json_dumps().
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#include <jansson.h>
#include <stdint.h>

#if JANSSON_VERSION_HEX < 0x020e00
#error "leasefs needs jansson 2.14, as in Debian 12 and Ubuntu 24.04"
#endif

#define AUTO_JSON CLEANUP(json_cleanup)

/* Any JSON value. The error gives the place and never quotes the text. */
json_t *json_parse(const char *text, size_t len, struct err *err);
/* Appends compact JSON with sorted keys, so equal values give equal bytes. NULL is null. */
void json_write(struct buf *out, const json_t *value);

/* Like json_equal(), which stops reading a key at its first NUL. Either may be NULL. */
bool json_same(const json_t *a, const json_t *b);

/* Appends the bytes of a string, or any other value as json_write() does. */
void json_write_bare(struct buf *out, const json_t *value);
/* The digits of a marked number, or NULL for any other value. */
const char *json_digits(const json_t *value);

/*
 * Takes `value`, and gives its text in a form that json_write() copies. For the parts of a large
 * document, which as text take a tenth of the memory.
 */
json_t *json_written(json_t *value);

/* A member of the wanted type; otherwise NULL, `fallback` or false. `object` may be NULL. */
const char *json_get_str(const json_t *object, const char *key);
int64_t json_get_int(const json_t *object, const char *key, int64_t fallback);
bool json_get_bool(const json_t *object, const char *key);

/* A string from any bytes (invalid UTF-8 is replaced when written), or null for NULL. */
json_t *json_text(const char *text);
/* Any bytes as a base64 string, and back; false if `value` is not one. */
json_t *json_bytes(const void *data, size_t len);
bool json_to_bytes(const json_t *value, struct buf *out);

void json_cleanup(json_t **value);
