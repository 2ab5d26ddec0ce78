/* pkiCert: the PEM blocks of an issued certificate, sorted by what they are. */
#include "fs/template/fetch.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define LONGEST_CHAIN 64

enum { PEM_CERT, PEM_KEY, PEM_CA, PEM_CHAIN, PEM_FIELDS };

static struct value pems_data(struct run *run UNUSED, const struct arguments *args)
{
	return *args->self;
}

static const struct type type_pems = {
	.name = "dependency.PemEncoded",
	.kind = KIND_STRUCT,
	.fields = FIELDS("Cert", "Key", "CA", "CAChain"),
	.methods = (const struct function[]){ { "Data", "", pems_data, 0, 0 }, { 0 } },
};

static struct value encode_block(struct run *run, const char *name, const unsigned char *der,
				 long len)
{
	BIO *out = BIO_new(BIO_s_mem());
	struct value pem;
	char *text;

	if (!out || !PEM_write_bio(out, name, "", der, len))
		abort();
	len = BIO_get_mem_data(out, &text);
	pem = value_copy_str(run, (struct str){ text, (size_t)len });
	pem.bare = true;
	BIO_free(out);
	return pem;
}

static void add_authority(struct run *run, struct value *pems, struct value pem)
{
	struct value *chain = &pems[PEM_CHAIN];

	for (size_t i = 0; i < chain->count; i++)
		if (str_compare(chain->items[i].str, pem.str) == 0)
			return;
	if (chain->count == LONGEST_CHAIN) {
		run_fail(run, "the chain is longer than the limit of %d", LONGEST_CHAIN);
		return;
	}
	if (chain->count == 0) {
		chain->items = pool_alloc(&run->pool, LONGEST_CHAIN * sizeof(pem));
		pems[PEM_CA] = pem;
	}
	chain->items[chain->count++] = pem;
}

static void add_block(struct run *run, struct value *pems, const char *name,
		      const unsigned char *der, long len)
{
	struct value pem = encode_block(run, name, der, len);
	X509 *certificate;

	if (run->failed)
		return;
	if (str_ends(str_of(name), str_of("PRIVATE KEY"))) {
		pems[PEM_KEY] = pem;
		return;
	}
	certificate = d2i_X509(NULL, &der, len);
	if (certificate && X509_get_extension_flags(certificate) & EXFLAG_CA)
		add_authority(run, pems, pem);
	else if (certificate)
		pems[PEM_CERT] = pem;
	X509_free(certificate);
}

/* A field may hold several blocks, as with format=pem_bundle. */
static void add_field(struct run *run, struct value *pems, const json_t *field)
{
	BIO *in = json_is_string(field) ? BIO_new_mem_buf(json_string_value(field), -1) : NULL;
	char *name, *header;
	unsigned char *der;
	long len;

	while (in && run_work(run, 4096) && PEM_read_bio(in, &name, &header, &der, &len)) {
		add_block(run, pems, name, der, len);
		OPENSSL_free(name);
		OPENSSL_free(header);
		OPENSSL_clear_free(der, (size_t)len);
	}
	BIO_free(in);
	ERR_clear_error();
}

static struct value convert_pems(struct run *run, const json_t *reply)
{
	const json_t *data = json_object_get(reply, "data"), *link;
	struct value empty = value_zero(&type_string);
	struct value pems[PEM_FIELDS] = { empty, empty, empty, value_zero(&type_strings) };
	size_t index;

	if (!reply)
		return VALUE_UNKNOWN;
	add_field(run, pems, json_object_get(data, "issuing_ca"));
	json_array_foreach(json_object_get(data, "ca_chain"), index, link)
		add_field(run, pems, link);
	add_field(run, pems, json_object_get(data, "certificate"));
	add_field(run, pems, json_object_get(data, "private_key"));
	if (pems[PEM_CERT].str.len == 0)
		return run_fail(run, "the reply holds no certificate in PEM; for other replies use "
				     "`secret`");
	return value_struct(run, &type_pems, pems);
}

static struct value fn_pki_cert(struct run *run, const struct arguments *args)
{
	if (args->count == 0)
		return value_nil();
	return fetch_value(run, &(struct fetch){ .provider = run->input->provider,
						 .kind = QUERY_WRITE,
						 .path = &args->at[0],
						 .pairs = &args->at[1],
						 .pair_count = args->count - 1,
						 .convert = convert_pems });
}

const struct function functions_pki[] = {
	{ "pkiCert", "s*", fn_pki_cert, 0, FUNCTION_SOURCE | FUNCTION_TRUE },
	{ 0 },
};
