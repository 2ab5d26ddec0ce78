#include "backend/provider/credential.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

static const char uuid_shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

/* The signature comes last in a JWT, so its length in bytes is what gives a cut away. */
static const struct {
	const char *algorithm; /* NULL for RSA's usual keys */
	size_t len;
} signatures[] = { { "ES256", 64 }, { "ES384", 96 }, { "ES512", 132 }, { "EdDSA", 64 },
		   { "HS256", 32 }, { "HS384", 48 }, { "HS512", 64 },  { NULL, 256 },
		   { NULL, 384 },   { NULL, 512 } };

void credential_trim(struct buf *text)
{
	size_t len;

	if (str_after(buf_str(text), "\xef\xbb\xbf"))
		buf_consume(text, 3);
	buf_consume(text, strspn(buf_str(text), " \t\r\n"));
	for (len = text->len; len && isspace((unsigned char)text->data[len - 1]);)
		len--;
	buf_truncate(text, len);
}

bool credential_is_token(const char *text)
{
	for (const char *at = text; *at; at++)
		if ((unsigned char)*at <= ' ' || (unsigned char)*at >= 0x7f)
			return false;
	return *text;
}

/* All of one, or its start. */
static bool fits_uuid(const char *text)
{
	for (const char *shape = uuid_shape; *text; text++, shape++)
		if (*shape == 'x' ? !isxdigit((unsigned char)*text) : *text != *shape)
			return false;
	return true;
}

bool credential_is_partial_uuid(const char *text)
{
	return fits_uuid(text) && strlen(text) < strlen(uuid_shape);
}

/* Likewise. */
static bool fits_jwt(const char *text)
{
	return strncmp(text, "eyJ", strnlen(text, 3)) == 0;
}

/* NULL unless `text` has a JWT's three parts. */
static const char *signature_of(const char *text)
{
	const char *dot = strchr(text, '.');

	dot = dot ? strchr(dot + 1, '.') : NULL;
	return dot ? dot + 1 : NULL;
}

bool credential_is_whole(const char *text)
{
	AUTO_JSON json_t *claims = credential_jwt_claims(text);

	return credential_is_token(text) && !credential_is_partial_uuid(text) &&
	       (claims || !fits_jwt(text));
}

static enum wholeness jwt_wholeness(const char *last, const char *next)
{
	const char *signature = signature_of(next);
	bool same_key = strncmp(last, next, strcspn(last, ".") + 1) == 0;

	if (!signature || (same_key && strlen(signature) < strlen(signature_of(last))))
		return CREDENTIAL_CUT;
	for (size_t i = 0; i < ARRAY_LEN(signatures); i++)
		if (strlen(signature) == (4 * signatures[i].len + 2) / 3)
			return CREDENTIAL_WHOLE;
	return same_key ? CREDENTIAL_WHOLE : CREDENTIAL_DOUBTFUL;
}

enum wholeness credential_wholeness(const char *last, const char *next)
{
	bool shorter = strlen(next) < strlen(last);

	if (!*next || (shorter && str_after(last, next)))
		return CREDENTIAL_CUT;
	if (fits_jwt(last) && signature_of(last) && fits_jwt(next))
		return jwt_wholeness(last, next);
	if (shorter && fits_uuid(last) && !credential_is_partial_uuid(last) && fits_uuid(next))
		return CREDENTIAL_CUT;
	return shorter ? CREDENTIAL_DOUBTFUL : CREDENTIAL_WHOLE;
}

bool credential_decode(const char *text, size_t len, struct buf *out)
{
	size_t decoded;

	if (sodium_base642bin((unsigned char *)buf_reserve(out, len + 1), len + 1, text, len, "=",
			      &decoded, NULL, sodium_base64_VARIANT_URLSAFE_NO_PADDING) < 0)
		return false;
	buf_commit(out, decoded);
	return true;
}

static json_t *decode_object(const char *text, size_t len)
{
	AUTO_BUF struct buf plain = { 0 };
	AUTO_JSON json_t *json = NULL;
	struct err err;

	if (credential_decode(text, len, &plain))
		json = json_parse(buf_str(&plain), plain.len, &err);
	return json_is_object(json) ? json_incref(json) : NULL;
}

static bool signature_is_whole(const char *algorithm, size_t len)
{
	for (size_t i = 0; i < ARRAY_LEN(signatures); i++)
		if (streq(algorithm, signatures[i].algorithm))
			return len >= signatures[i].len;
	if (str_after(algorithm, "RS") || str_after(algorithm, "PS"))
		return len >= 256 && len % 64 == 0;
	return len > 0;
}

bool jwt_parse(struct jwt *jwt, const char *text)
{
	const char *first = strchr(text, '.'), *signature = signature_of(text);
	const char *algorithm;

	if (!signature)
		return false;
	jwt->signed_len = (size_t)(signature - 1 - text);
	jwt->header = decode_object(text, (size_t)(first - text));
	algorithm = json_get_str(jwt->header, "alg");
	if (algorithm && credential_decode(signature, strlen(signature), &jwt->signature) &&
	    signature_is_whole(algorithm, jwt->signature.len))
		jwt->claims = decode_object(first + 1, (size_t)(signature - first - 2));
	return jwt->claims != NULL;
}

void jwt_free(struct jwt *jwt)
{
	json_decref(jwt->header);
	json_decref(jwt->claims);
	buf_free(&jwt->signature);
}

json_t *credential_jwt_claims(const char *text)
{
	CLEANUP(jwt_free) struct jwt jwt = { 0 };

	return jwt_parse(&jwt, text) ? json_incref(jwt.claims) : NULL;
}
