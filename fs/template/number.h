/* Numbers to and from text, by the rules of Go's strconv. Any thread. */
#pragma once

#include "fs/template/str.h"

/* False if malformed or out of range. Base 0 takes Go's prefixes and underscores. */
bool number_parse_uint(struct str text, unsigned base, uint64_t *natural);
bool number_parse_int(struct str text, unsigned base, int64_t *integer);
bool number_parse_float(struct str text, double *real);

/* `verb` is one of "beEfgGxX". A negative precision is the least that reads back the same. */
void number_format_float(struct buf *out, double real, char verb, int precision);
/* Whether `text` is only digits, perhaps after a sign. */
bool number_is_whole(struct str text);
