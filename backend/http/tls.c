#include "backend/http/tls.h"

#include "backend/base/job.h"
#include "backend/http/libcurl.h"
#include "backend/http/pem.h"

#include <openssl/ssl.h>
#include <string.h>

struct http_pems_read {
	struct job job;
	char *ca_cert, *ca_path, *client_cert, *client_key;
	struct http_pems pems;
	struct err err;
	bool system_roots, failed;
	void (*done)(void *context, struct http_pems *pems, const char *error);
	void *context;
};

static bool trusts_system(const struct http_tls *tls)
{
	return !tls->ca_cert && !tls->ca_cert_bytes && !tls->ca_path && !tls->tls_skip_verify;
}

bool http_tls_has_files(const struct http_tls *tls)
{
	return tls->ca_cert || tls->ca_path || tls->client_cert || trusts_system(tls);
}

static int read_all(struct http_pems_read *read, struct http_pems *pems, struct err *err)
{
	if (read->system_roots)
		pems->roots = http_pem_system_roots();
	if (read->ca_cert && http_pem_read(read->ca_cert, &pems->ca, err) < 0)
		return err_wrap(err, "ca_cert");
	if (read->ca_path && http_pem_read_directory(read->ca_path, &pems->ca, err) < 0)
		return err_wrap(err, "ca_path");
	if (read->client_cert && http_pem_read(read->client_cert, &pems->cert, err) < 0)
		return err_wrap(err, "client_cert");
	if (read->client_cert && http_pem_read(read->client_key, &pems->key, err) < 0)
		return err_wrap(err, "client_key");
	return 0;
}

static void run_read(struct job *job)
{
	struct http_pems_read *read = container_of(job, struct http_pems_read, job);

	read->failed = read_all(read, &read->pems, &read->err) < 0;
}

static void finish_read(struct job *job)
{
	struct http_pems_read *read = container_of(job, struct http_pems_read, job);

	if (read->done)
		read->done(read->context, read->failed ? NULL : &read->pems, read->err.text);
	http_pems_free(&read->pems);
	free(read->ca_cert);
	free(read->ca_path);
	free(read->client_cert);
	free(read->client_key);
	free(read);
}

struct http_pems_read *http_pems_read(const struct http_tls *tls,
				      void (*done)(void *, struct http_pems *, const char *),
				      void *context)
{
	struct http_pems_read *read = NEW(struct http_pems_read);

	read->job = (struct job){ .run = run_read, .done = finish_read };
	read->system_roots = trusts_system(tls);
	read->ca_cert = xstrdup(tls->ca_cert);
	read->ca_path = tls->ca_cert || tls->ca_cert_bytes ? NULL : xstrdup(tls->ca_path);
	read->client_cert = xstrdup(tls->client_cert);
	read->client_key = xstrdup(tls->client_key ? tls->client_key : tls->client_cert);
	read->done = done;
	read->context = context;
	job_submit(JOB_READ, &read->job);
	return read;
}

void http_pems_abandon(struct http_pems_read *read)
{
	if (read)
		read->done = NULL;
}

void http_pems_free(struct http_pems *pems)
{
	X509_STORE_free(pems->roots);
	pems->roots = NULL;
	buf_free(&pems->ca);
	buf_free(&pems->cert);
	buf_free(&pems->key);
}

static bool set_pem(CURL *easy, CURLoption option, const char *pem)
{
	struct curl_blob blob = { (void *)pem, strlen(pem), CURL_BLOB_COPY };

	return curl.easy_setopt(easy, option, &blob) == CURLE_OK;
}

static CURLcode set_up_context(CURL *easy UNUSED, void *context, void *roots)
{
	/*
	 * An idle connection would keep the last reply, decrypted, in its buffer. Freeing wipes it.
	 * Older versions of libcurl ask for this themselves; newer ones do not.
	 */
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
	return !roots || SSL_CTX_set1_verify_cert_store(context, roots) ? CURLE_OK
									: CURLE_SSL_CACERT_BADFILE;
}

int http_tls_apply(void *easy, const struct http_tls *tls, const struct http_pems *pems,
		   struct err *err)
{
	const char *ca = pems->ca.len ? buf_str(&pems->ca) : tls->ca_cert_bytes;
	bool is_openssl = str_after(curl.version_info(CURLVERSION_NOW)->ssl_version, "OpenSSL");

	curl.easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl.easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, tls->tls_skip_verify ? 0L : 1L);
	curl.easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, tls->tls_skip_verify ? 0L : 2L);
	/* Without one, OpenSSL would ask the terminal for an encrypted key's passphrase. */
	curl.easy_setopt(easy, CURLOPT_KEYPASSWD, "");
	if (is_openssl) {
		curl.easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, set_up_context);
		curl.easy_setopt(easy, CURLOPT_SSL_CTX_DATA, pems->roots);
	}
	if (ca || is_openssl) {
		curl.easy_setopt(easy, CURLOPT_CAINFO, NULL);
		curl.easy_setopt(easy, CURLOPT_CAPATH, NULL);
	}
	if ((ca && !set_pem(easy, CURLOPT_CAINFO_BLOB, ca)) ||
	    (pems->cert.len && !(set_pem(easy, CURLOPT_SSLCERT_BLOB, buf_str(&pems->cert)) &&
				 set_pem(easy, CURLOPT_SSLKEY_BLOB, buf_str(&pems->key)))))
		return err_set(err, "this libcurl cannot take certificates from memory; "
				    "use its OpenSSL flavour");
	return 0;
}
