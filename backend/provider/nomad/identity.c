#include "backend/provider/nomad/identity.h"

#include "backend/provider/credential.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <string.h>

#define CLOCK_LEEWAY_S 60
#define LONGEST_MODULUS 1024

static bool key_bytes(const json_t *key, const char *name, struct buf *out)
{
	const char *text = json_get_str(key, name);

	return text && credential_decode(text, strlen(text), out) && out->len <= LONGEST_MODULUS;
}

static BIGNUM *key_number(const json_t *key, const char *name)
{
	AUTO_BUF struct buf bytes = { 0 };

	return key_bytes(key, name, &bytes) ? BN_bin2bn((void *)bytes.data, (int)bytes.len, NULL)
					    : NULL;
}

static EVP_PKEY *rsa_key(const json_t *key)
{
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
	BIGNUM *modulus = key_number(key, "n"), *exponent = key_number(key, "e");
	OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
	OSSL_PARAM *parameters = NULL;
	EVP_PKEY *made = NULL;

	if (context && builder && modulus && exponent &&
	    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
	    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent) &&
	    (parameters = OSSL_PARAM_BLD_to_param(builder)) && EVP_PKEY_fromdata_init(context) == 1)
		EVP_PKEY_fromdata(context, &made, EVP_PKEY_PUBLIC_KEY, parameters);
	OSSL_PARAM_free(parameters);
	OSSL_PARAM_BLD_free(builder);
	BN_free(modulus);
	BN_free(exponent);
	EVP_PKEY_CTX_free(context);
	return made;
}

static EVP_PKEY *ed25519_key(const json_t *key)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (!key_bytes(key, "x", &bytes))
		return NULL;
	return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, (void *)bytes.data, bytes.len);
}

/* The key says how to verify, never the token. Nomad has used these two kinds. */
static bool is_signed_by(const json_t *key, const char *token, const struct jwt *jwt)
{
	bool is_rsa = streq(json_get_str(key, "kty"), "RSA");
	EVP_PKEY *public = is_rsa ? rsa_key(key) : ed25519_key(key);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool good = public && context &&
		    EVP_DigestVerifyInit(context, NULL, is_rsa ? EVP_sha256() : NULL, NULL,
					 public) == 1 &&
		    EVP_DigestVerify(context, (void *)jwt->signature.data, jwt->signature.len,
				     (const void *)token, jwt->signed_len) == 1;

	EVP_MD_CTX_free(context);
	EVP_PKEY_free(public);
	/* libcurl shares this thread's queue of errors. */
	ERR_clear_error();
	return good;
}

/* NULL for a service's identity, which names no task. */
static json_t *identity_of(const json_t *claims)
{
	return json_pack("{s:{s:s, s:s, s:s, s:s}, s:s, s:O?}", "labels", "namespace",
			 json_get_str(claims, "nomad_namespace"), "job",
			 json_get_str(claims, "nomad_job_id"), "task",
			 json_get_str(claims, "nomad_task"), "alloc",
			 json_get_str(claims, "nomad_allocation_id"), "subject",
			 json_get_str(claims, "sub"), "audience", json_object_get(claims, "aud"));
}

enum proof nomad_identity_verify(const char *token, const json_t *keys, msec_t wall,
				 json_t **identity)
{
	CLEANUP(jwt_free) struct jwt jwt = { 0 };
	AUTO_JSON json_t *claimed = jwt_parse(&jwt, token) ? identity_of(jwt.claims) : NULL;
	const char *key_id = json_get_str(jwt.header, "kid");
	const json_t *key;
	size_t i;

	if (!claimed || !key_id ||
	    json_get_int(jwt.claims, "exp", INT64_MAX) < wall / SECOND - CLOCK_LEEWAY_S)
		return PROOF_NONE;
	json_array_foreach(keys, i, key) {
		if (!streq(json_get_str(key, "kid"), key_id))
			continue;
		if (!is_signed_by(key, token, &jwt))
			return PROOF_NONE;
		*identity = json_incref(claimed);
		return PROOF_GOOD;
	}
	return PROOF_LACKS_KEY;
}
