#include "backend/provider/validity.h"

#include "backend/provider/credential.h"

#include <openssl/err.h>
#include <openssl/x509.h>
#include <sodium.h>
#include <string.h>
#include <time.h>

int64_t validity_of_rfc3339(const char *text)
{
	struct tm time = { 0 }, zone = { 0 };
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);

	if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &zone))
		return 0;
	return timegm(&time) - zone.tm_gmtoff;
}

/* As far as `text` is base64. */
static void decode(const char *text, struct buf *out)
{
	size_t len = strlen(text), decoded = 0;
	const char *end;

	if (sodium_base642bin((unsigned char *)buf_reserve(out, len + 1), len + 1, text, len,
			      "\r\n", &decoded, &end, sodium_base64_VARIANT_ORIGINAL) == 0)
		buf_commit(out, decoded);
}

/* Both take from the front of `wire`. What is cut short leaves it empty, and gives 0. */
static uint64_t take_number(struct buf *wire, size_t len)
{
	uint64_t number = 0;

	for (size_t i = 0; i < len && len <= wire->len; i++)
		number = number << 8 | (unsigned char)wire->data[i];
	buf_consume(wire, len);
	return number;
}

static void skip_strings(struct buf *wire, unsigned count)
{
	while (count--)
		buf_consume(wire, (size_t)take_number(wire, 4));
}

/* OpenSSH's PROTOCOL.certkeys has the layout. */
int64_t validity_of_ssh_certificate(const char *text)
{
	static const struct {
		const char *type;
		unsigned key_parts;
	} types[] = { { "ssh-ed25519-cert", 1 }, { "ssh-rsa-cert", 2 },   { "ecdsa-sha2-", 2 },
		      { "ssh-dss-cert", 4 },     { "sk-ssh-ed25519", 2 }, { "sk-ecdsa-", 3 } };
	AUTO_BUF struct buf wire = { 0 };
	const char *blob = strchr(text, ' ');
	size_t row = 0;
	uint64_t end;

	while (row < ARRAY_LEN(types) && !str_after(text, types[row].type))
		row++;
	if (!blob || row == ARRAY_LEN(types))
		return 0;
	decode(blob + 1, &wire);
	skip_strings(&wire, 2 + types[row].key_parts); /* its type and nonce, and the key */
	take_number(&wire, 8);                         /* serial */
	take_number(&wire, 4);                         /* user or host */
	skip_strings(&wire, 2);                        /* key id and principals */
	take_number(&wire, 8);                         /* valid after */
	end = take_number(&wire, 8);
	return end > INT64_MAX ? 0 : (int64_t)end;
}

static int64_t seconds_of(const ASN1_TIME *when)
{
	struct tm time;

	return when && ASN1_TIME_to_tm(when, &time) ? timegm(&time) : 0;
}

int64_t validity_of_x509(const char *text)
{
	static const char *const openings[] = { "-----BEGIN CERTIFICATE-----",
						"-----BEGIN X509 CRL-----" };
	AUTO_BUF struct buf der = { 0 };
	const unsigned char *as_certificate, *as_list;
	X509 *certificate;
	X509_CRL *list;
	int64_t end;

	for (size_t i = 0; i < ARRAY_LEN(openings); i++) {
		const char *block = strstr(text, openings[i]);

		if (block)
			text = block + strlen(openings[i]);
	}
	decode(text, &der);
	as_certificate = as_list = (const unsigned char *)buf_str(&der);
	certificate = d2i_X509(NULL, &as_certificate, (long)der.len);
	list = d2i_X509_CRL(NULL, &as_list, (long)der.len);
	end = seconds_of(certificate ? X509_get0_notAfter(certificate)
			 : list      ? X509_CRL_get0_nextUpdate(list)
				     : NULL);
	X509_free(certificate);
	X509_CRL_free(list);
	ERR_clear_error();
	return end;
}

int64_t validity_of_jwt(const char *text)
{
	AUTO_JSON json_t *claims = credential_jwt_claims(text);

	return json_get_int(claims, "exp", 0);
}
