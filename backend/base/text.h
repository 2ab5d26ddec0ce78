/* Text for people, and arbitrary bytes made safe to show. Any thread. */
#pragma once

#include "backend/base/buf.h"

#include <stdint.h>

/* The length of the valid UTF-8 sequence at the start of `data`, or 0. */
size_t text_utf8_len(const char *data, size_t len);
bool text_is_utf8(const char *data, size_t len);

/* Appends `text` with control characters and invalid UTF-8 as \xNN. */
void text_add_printable(struct buf *out, const char *text);
/* Whether that would leave it as it is. */
bool text_is_printable(const char *text);

/* Appends a quoted JSON string. Invalid UTF-8 becomes U+FFFD. */
void text_add_json_string(struct buf *out, const char *data, size_t len);

/* `list` has a space before and after each of its words. */
bool text_has_word(const char *list, const char *word);

/* "s", or nothing for one. */
const char *text_plural(uint64_t count);
