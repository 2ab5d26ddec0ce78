#include "backend/provider/credential.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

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

bool credential_is_partial_uuid(const char *text)
{
	static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
	size_t len = strlen(text);

	if (len >= strlen(shape))
		return false;
	for (size_t i = 0; i < len; i++)
		if (shape[i] == '-' ? text[i] != '-' : !isxdigit((unsigned char)text[i]))
			return false;
	return true;
}

bool credential_resembles_jwt(const char *text)
{
	return strncmp(text, "eyJ", strnlen(text, 3)) == 0;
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

/* The signature comes last, so its length is what gives a cut away. */
static bool signature_is_whole(const char *algorithm, size_t len)
{
	static const struct {
		const char *algorithm;
		size_t len;
	} fixed[] = { { "ES256", 64 }, { "ES384", 96 }, { "ES512", 132 }, { "EdDSA", 64 },
		      { "HS256", 32 }, { "HS384", 48 }, { "HS512", 64 } };

	for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
		if (streq(algorithm, fixed[i].algorithm))
			return len >= fixed[i].len;
	if (str_after(algorithm, "RS") || str_after(algorithm, "PS"))
		return len >= 256 && len % 64 == 0;
	return len > 0;
}

bool jwt_parse(struct jwt *jwt, const char *text)
{
	const char *first = strchr(text, '.'), *second = first ? strchr(first + 1, '.') : NULL;
	const char *algorithm;

	if (!second)
		return false;
	jwt->signed_len = (size_t)(second - text);
	jwt->header = decode_object(text, (size_t)(first - text));
	algorithm = json_get_str(jwt->header, "alg");
	if (algorithm && credential_decode(second + 1, strlen(second + 1), &jwt->signature) &&
	    signature_is_whole(algorithm, jwt->signature.len))
		jwt->claims = decode_object(first + 1, (size_t)(second - first - 1));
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
