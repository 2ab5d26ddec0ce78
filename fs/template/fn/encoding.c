/* base64 and digests. */
#include "fs/template/base64.h"
#include "fs/template/functions.h"

#include <openssl/evp.h>
#include <sodium.h>

static struct value fn_encode(struct run *run, const struct arguments *args)
{
	AUTO_BUF struct buf out = { 0 };

	base64_append(&out, args->at[0].str, args->variant);
	return value_from_buf(run, &out);
}

static struct value fn_decode(struct run *run, const struct arguments *args)
{
	AUTO_BUF struct buf out = { 0 };

	if (!base64_decode(&out, args->at[0].str, args->variant))
		return run_fail(run, "the text is not padded base64");
	return value_from_buf(run, &out);
}

enum { DIGEST_MD5, DIGEST_SHA1, DIGEST_SHA256, DIGEST_SHA512, DIGEST_HMAC };

static struct value fn_digest(struct run *run, const struct arguments *args)
{
	static const char *const names[] = {
		[DIGEST_MD5] = "MD5", [DIGEST_SHA1] = "SHA1", [DIGEST_SHA512] = "SHA512"
	};
	const unsigned char *message = (const unsigned char *)args->at[0].str.data;
	size_t len = args->at[0].str.len, size = crypto_hash_sha256_BYTES;
	unsigned char digest[EVP_MAX_MD_SIZE];
	crypto_auth_hmacsha256_state state;
	AUTO_BUF struct buf hex = { 0 };

	if (args->variant == DIGEST_SHA256) {
		crypto_hash_sha256(digest, message, len);
	} else if (args->variant == DIGEST_HMAC) {
		crypto_auth_hmacsha256_init(&state, (const unsigned char *)args->at[1].str.data,
					    args->at[1].str.len);
		crypto_auth_hmacsha256_update(&state, message, len);
		crypto_auth_hmacsha256_final(&state, digest);
	} else if (!EVP_Q_digest(NULL, names[args->variant], NULL, message, len, digest, &size)) {
		return run_fail(run, "this host's OpenSSL does not offer %s", names[args->variant]);
	}
	sodium_bin2hex(buf_reserve(&hex, 2 * size), 2 * size + 1, digest, size);
	buf_commit(&hex, 2 * size);
	sodium_memzero(digest, sizeof(digest));
	sodium_memzero(&state, sizeof(state));
	return value_from_buf(run, &hex);
}

const struct function functions_encoding[] = {
	{ "base64Encode", "s", fn_encode, false, 0 },
	{ "base64Decode", "s", fn_decode, false, 0 },
	{ "base64URLEncode", "s", fn_encode, true, 0 },
	{ "base64URLDecode", "s", fn_decode, true, 0 },
	{ "sprig_b64enc", "s", fn_encode, false, 0 },
	{ "sprig_b64dec", "s", fn_decode, false, 0 },
	{ "md5sum", "s", fn_digest, DIGEST_MD5, 0 },
	{ "sha256Hex", "s", fn_digest, DIGEST_SHA256, 0 },
	{ "hmacSHA256Hex", "ss", fn_digest, DIGEST_HMAC, 0 },
	{ "sprig_sha1sum", "s", fn_digest, DIGEST_SHA1, 0 },
	{ "sprig_sha256sum", "s", fn_digest, DIGEST_SHA256, 0 },
	{ "sprig_sha512sum", "s", fn_digest, DIGEST_SHA512, 0 },
	{ 0 },
};
