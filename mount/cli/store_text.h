/* A secret's fields as a file for people. No message holds any part of a value. */
#pragma once

#include "backend/base/limits.h"
#include "backend/store/store.h"

/* Room for the largest secret, with every byte escaped. */
#define STORE_TEXT_BYTES (8 * LIMIT_FILE_BYTES)

/* Adds the fields of an env file or a JSON object, and fails on none. `file` is for messages. */
int store_text_read(const struct buf *text, const char *file, json_t *fields, struct err *err);
/* Appends an env file, or fails unless that would be read as the same bytes. */
int store_text_write(const struct entry *entry, struct buf *out, struct err *err);
/* Fails for a generated secret, which has no values. */
int store_text_check(const struct entry *entry, struct err *err);
