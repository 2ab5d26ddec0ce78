#include "backend/store/sealed.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

/* The header is one line: MAGIC, the format, a space and the key's id. */
#define MAGIC "leasefs-sealed "
#define HEADER_LEN (sizeof(MAGIC "1 \n") - 1 + KEY_ID_LEN)
#define NONCE_LEN crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define TAG_LEN crypto_aead_xchacha20poly1305_ietf_ABYTES

_Static_assert(KEY_BYTES == crypto_aead_xchacha20poly1305_ietf_KEYBYTES, "the cipher's key size");

const struct key key_none = { .id = "0000000000000000" };

void key_generate(struct key *key)
{
	unsigned char id[KEY_ID_LEN / 2];

	randombytes_buf(id, sizeof(id));
	sodium_bin2hex(key->id, sizeof(key->id), id, sizeof(id));
	crypto_aead_xchacha20poly1305_ietf_keygen(key->bytes);
}

void key_wipe(struct key *key)
{
	sodium_memzero(key, sizeof(*key));
}

bool key_id_at(const char *text)
{
	return strspn(text, "0123456789abcdef") == KEY_ID_LEN;
}

/* What the tag covers besides the content. */
static char *associated_data(const struct key *key, const char *name)
{
	return xasprintf(MAGIC "%d %s\n%s", SEALED_FORMAT, key->id, name);
}

void sealed_make(struct buf *out, const struct key *key, const char *name, const struct buf *plain)
{
	AUTO_FREE char *bound = associated_data(key, name);
	unsigned char nonce[NONCE_LEN];

	randombytes_buf(nonce, sizeof(nonce));
	buf_add(out, bound, HEADER_LEN);
	buf_add(out, nonce, sizeof(nonce));
	crypto_aead_xchacha20poly1305_ietf_encrypt(
		(unsigned char *)buf_reserve(out, plain->len + TAG_LEN), NULL,
		(const unsigned char *)buf_str(plain), plain->len, (unsigned char *)bound,
		strlen(bound), NULL, nonce, key->bytes);
	buf_commit(out, plain->len + TAG_LEN);
}

int sealed_key_id(const struct buf *file, char id[KEY_ID_LEN + 1], struct err *err)
{
	const char *at = str_after(buf_str(file), MAGIC);
	size_t digits = at ? strspn(at, "0123456789") : 0;
	long format;

	if (digits == 0 || digits > 6 || at[0] == '0' || at[digits] != ' ')
		return err_code(err, EBADMSG, "damaged: it has no valid header");
	format = strtol(at, NULL, 10);
	if (format > SEALED_FORMAT)
		return err_code(err, EPROTONOSUPPORT,
				"has format %ld, from a newer leasefs; this one reads format %d",
				format, SEALED_FORMAT);
	at += digits + 1;
	if (!key_id_at(at) || at[KEY_ID_LEN] != '\n')
		return err_code(err, EBADMSG, "damaged: its header names no key");
	memcpy(id, at, KEY_ID_LEN);
	id[KEY_ID_LEN] = '\0';
	return 0;
}

int sealed_open(const struct buf *file, const struct key *key, const char *name, struct buf *plain,
		struct err *err)
{
	AUTO_FREE char *bound = associated_data(key, name);
	const unsigned char *nonce;
	size_t len;

	if (file->len < HEADER_LEN + NONCE_LEN + TAG_LEN)
		return err_code(err, EBADMSG, "damaged: it is cut short");
	nonce = (const unsigned char *)file->data + HEADER_LEN;
	len = file->len - HEADER_LEN - NONCE_LEN - TAG_LEN;
	if (crypto_aead_xchacha20poly1305_ietf_decrypt(
		    (unsigned char *)buf_reserve(plain, len), NULL, NULL, nonce + NONCE_LEN,
		    len + TAG_LEN, (unsigned char *)bound, strlen(bound), nonce, key->bytes) != 0)
		return err_code(err, EBADMSG,
				"damaged: it was altered, or moved from another name");
	buf_commit(plain, len);
	return 0;
}

bool sealed_is_unreadable(const struct err *err)
{
	return err->code == EBADMSG || err->code == ENOKEY || err->code == EIO;
}
