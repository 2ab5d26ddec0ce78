#include "backend/base/digest.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define DIGEST_BYTES 16

static struct digest from_bytes(const unsigned char bytes[DIGEST_BYTES])
{
	struct digest digest;

	sodium_bin2hex(digest.hex, sizeof(digest.hex), bytes, DIGEST_BYTES);
	return digest;
}

struct digest digest_bytes(const struct digest *key, const void *data, size_t len)
{
	unsigned char bytes[DIGEST_BYTES];

	crypto_generichash(bytes, sizeof(bytes), data, len,
			   key ? (const unsigned char *)key->hex : NULL,
			   key ? strlen(key->hex) : 0);
	return from_bytes(bytes);
}

struct digest digest_json(const struct digest *key, const json_t *json)
{
	AUTO_BUF struct buf text = { 0 };

	json_write(&text, json);
	return digest_bytes(key, text.data, text.len);
}

struct digest digest_random(void)
{
	unsigned char bytes[DIGEST_BYTES];

	randombytes_buf(bytes, sizeof(bytes));
	return from_bytes(bytes);
}

struct digest digest_parse(const char *hex)
{
	struct digest digest = { { 0 } };

	snprintf(digest.hex, sizeof(digest.hex), "%s", hex ? hex : "");
	return digest;
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
	return streq(a->hex, b->hex);
}
