#include "backend/provider/vault/aws/sigv4.h"

#include <sodium.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define HASH_BYTES crypto_hash_sha256_BYTES

static void add_hex(struct buf *out, const void *hash)
{
	sodium_bin2hex(buf_reserve(out, 2 * HASH_BYTES + 1), 2 * HASH_BYTES + 1, hash, HASH_BYTES);
	buf_commit(out, 2 * HASH_BYTES);
}

static void add_hash(struct buf *out, const char *text)
{
	unsigned char hash[HASH_BYTES];

	crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
	add_hex(out, hash);
}

/* Replaces `key` with the HMAC of `text` under it. */
static void chain(struct buf *key, const char *text)
{
	crypto_auth_hmacsha256_state state;

	crypto_auth_hmacsha256_init(&state, (const unsigned char *)key->data, key->len);
	crypto_auth_hmacsha256_update(&state, (const unsigned char *)text, strlen(text));
	buf_truncate(key, 0);
	crypto_auth_hmacsha256_final(&state, (unsigned char *)buf_reserve(key, HASH_BYTES));
	buf_commit(key, HASH_BYTES);
	sodium_memzero(&state, sizeof(state));
}

/* With one space between words, and none around them. */
static void add_header(struct buf *out, const struct sigv4_header *header)
{
	buf_printf(out, "%s:", header->name);
	for (const char *at = header->value + strspn(header->value, " "); *at; at++)
		if (*at != ' ' || (at[1] && at[1] != ' '))
			buf_add_char(out, *at);
	buf_add_char(out, '\n');
}

char *sigv4_authorization(const struct sigv4_request *request, const struct aws_keys *keys)
{
	AUTO_BUF struct buf canonical = { 0 }, names = { 0 }, to_sign = { 0 }, key = { 0 };
	AUTO_FREE char *day = xasprintf("%.8s", request->time);
	AUTO_FREE char *scope =
		xasprintf("%s/%s/%s/aws4_request", day, request->region, request->service);
	struct buf out = { 0 };

	buf_add_str(&canonical, "POST\n/\n\n");
	for (const struct sigv4_header *header = request->headers; header->name; header++) {
		if (!header->value)
			continue;
		add_header(&canonical, header);
		buf_printf(&names, "%s%s", names.len ? ";" : "", header->name);
	}
	buf_printf(&canonical, "\n%s\n", buf_str(&names));
	add_hash(&canonical, request->body);

	buf_printf(&to_sign, ALGORITHM "\n%s\n%s\n", request->time, scope);
	add_hash(&to_sign, canonical.data);

	buf_printf(&key, "AWS4%s", keys->secret);
	chain(&key, day);
	chain(&key, request->region);
	chain(&key, request->service);
	chain(&key, "aws4_request");
	chain(&key, to_sign.data);

	buf_printf(&out, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=", keys->id,
		   scope, buf_str(&names));
	add_hex(&out, key.data);
	return buf_take(&out);
}
