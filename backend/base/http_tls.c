#include "backend/base/http_tls.h"

#include "backend/base/job.h"
#include "backend/base/libcurl.h"
#include "backend/base/limits.h"
#include "backend/base/path.h"

#include <dirent.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/stat.h>

#define PEM_LIMIT (4 * MIB)

struct http_pems_read {
	struct job job;
	char *ca_cert, *ca_path, *client_cert, *client_key;
	struct http_pems pems;
	struct err err;
	bool failed;
	void (*done)(void *context, struct http_pems *pems, const char *error);
	void *context;
};

bool http_tls_has_files(const struct http_tls *tls)
{
	return tls->ca_cert || tls->ca_path || tls->client_cert;
}

/* A file caught while it is being written ends inside a block. */
static bool pem_is_whole(const struct buf *pem)
{
	const char *last = NULL;

	for (const char *at = buf_str(pem); (at = strstr(at, "-----BEGIN ")); at++)
		last = at;
	last = last ? strstr(last, "-----END ") : NULL;
	return last && strstr(last + 5, "-----");
}

static int read_pem(const char *setting, const char *path, struct buf *out, struct err *err)
{
	if (path_read(path, PEM_LIMIT, out, err) < 0)
		return err_wrap(err, "%s", setting);
	if (!pem_is_whole(out))
		return err_set(err, "%s: %s is not a whole PEM file", setting, path);
	return 0;
}

/* Vault and Nomad take any PEM files here, where OpenSSL would want them named by hash. */
static int read_ca_directory(const char *path, struct buf *out, struct err *err)
{
	struct dirent **names;
	int count = scandir(path, &names, NULL, alphasort);

	if (count < 0)
		return err_sys(err, "ca_path: %s", path);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *file = xasprintf("%s/%s", path, names[i]->d_name);
		AUTO_BUF struct buf pem = { 0 };
		struct stat info;

		if (out->len < PEM_LIMIT && stat(file, &info) == 0 && S_ISREG(info.st_mode) &&
		    read_pem("ca_path", file, &pem, err) == 0)
			buf_printf(out, "%s\n", buf_str(&pem));
		free(names[i]);
	}
	free(names);
	return out->len ? 0 : err_set(err, "ca_path: %s holds no PEM file", path);
}

static int read_all(struct http_pems_read *read, struct http_pems *pems, struct err *err)
{
	if (read->ca_cert && read_pem("ca_cert", read->ca_cert, &pems->ca, err) < 0)
		return -1;
	if (read->ca_path && read_ca_directory(read->ca_path, &pems->ca, err) < 0)
		return -1;
	if (!read->client_cert)
		return 0;
	if (read_pem("client_cert", read->client_cert, &pems->cert, err) < 0)
		return -1;
	return read_pem("client_key", read->client_key, &pems->key, err);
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
	buf_free(&pems->ca);
	buf_free(&pems->cert);
	buf_free(&pems->key);
}

static bool set_pem(CURL *easy, CURLoption option, const char *pem)
{
	struct curl_blob blob = { (void *)pem, strlen(pem), CURL_BLOB_COPY };

	return curl.easy_setopt(easy, option, &blob) == CURLE_OK;
}

/* The system's hashed directory costs one small read, where its bundle is parsed whole. */
static void prefer_system_directory(CURL *easy UNUSED)
{
#if LIBCURL_VERSION_NUM >= 0x075400
	char *directory = NULL;

	if (curl.easy_getinfo(easy, CURLINFO_CAPATH, &directory) == CURLE_OK && directory)
		curl.easy_setopt(easy, CURLOPT_CAINFO, NULL);
#endif
}

/*
 * An idle connection would keep the last reply, decrypted, in its buffer. Freeing wipes it. Older
 * versions of libcurl ask for this themselves; newer ones do not.
 */
static CURLcode release_buffers(CURL *easy UNUSED, void *context, void *unused UNUSED)
{
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
	return CURLE_OK;
}

int http_tls_apply(void *easy, const struct http_tls *tls, const struct http_pems *pems,
		   struct err *err)
{
	const char *ca = pems->ca.len ? buf_str(&pems->ca) : tls->ca_cert_bytes;

	curl.easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl.easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, tls->skip_verify ? 0L : 1L);
	curl.easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, tls->skip_verify ? 0L : 2L);
	/* Without one, OpenSSL would ask the terminal for an encrypted key's passphrase. */
	curl.easy_setopt(easy, CURLOPT_KEYPASSWD, "");
	if (str_after(curl.version_info(CURLVERSION_NOW)->ssl_version, "OpenSSL"))
		curl.easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, release_buffers);
	if (ca) {
		curl.easy_setopt(easy, CURLOPT_CAINFO, NULL);
		curl.easy_setopt(easy, CURLOPT_CAPATH, NULL);
	} else {
		prefer_system_directory(easy);
	}
	if ((ca && !set_pem(easy, CURLOPT_CAINFO_BLOB, ca)) ||
	    (pems->cert.len && !(set_pem(easy, CURLOPT_SSLCERT_BLOB, buf_str(&pems->cert)) &&
				 set_pem(easy, CURLOPT_SSLKEY_BLOB, buf_str(&pems->key)))))
		return err_set(err, "this libcurl cannot take certificates from memory; "
				    "use its OpenSSL flavour");
	return 0;
}
