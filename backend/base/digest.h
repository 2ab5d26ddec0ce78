/* Short BLAKE2b digests as text, for names and for telling whether something changed. */
#pragma once

#include "backend/base/json.h"

struct digest {
	char hex[33];
};

/* With a `key` (a digest itself, or NULL), nobody who lacks it can test guesses at the data. */
struct digest digest_bytes(const struct digest *key, const void *data, size_t len);
struct digest digest_json(const struct digest *key, const json_t *json);
struct digest digest_random(void);
/* From stored text; NULL gives the empty digest, which equals no real one. */
struct digest digest_parse(const char *hex);
bool digest_equal(const struct digest *a, const struct digest *b);
