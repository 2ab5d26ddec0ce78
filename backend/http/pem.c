#include "backend/http/pem.h"

#include "backend/base/digest.h"
#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#define PEM_LIMIT (4 * MIB)

/* A file caught while it is being written ends inside a block. */
static bool is_whole(const char *pem)
{
	const char *last = NULL;

	for (const char *at = pem; (at = strstr(at, "-----BEGIN ")); at++)
		last = at;
	last = last ? strstr(last, "-----END ") : NULL;
	return last && strstr(last + 5, "-----");
}

int http_pem_read(const char *path, struct buf *out, struct err *err)
{
	AUTO_BUF struct buf pem = { 0 };

	if (path_read(path, PEM_LIMIT, &pem, err) < 0)
		return -1;
	if (!is_whole(buf_str(&pem)))
		return err_set(err, "%s is not a whole PEM file", path);
	buf_printf(out, "%s\n", buf_str(&pem));
	return 0;
}

/* A directory may hold anything, and one certificate under several names. */
static void read_entry(const char *path, struct buf *out)
{
	struct err ignored;
	AUTO_CLOSE int fd = path_open(path, O_RDONLY | O_NONBLOCK, 0, &ignored);
	AUTO_BUF struct buf pem = { 0 };
	struct stat info;

	if (fd >= 0 && fstat(fd, &info) == 0 && S_ISREG(info.st_mode) &&
	    file_read_fd(fd, path, PEM_LIMIT, &pem, &ignored) == 0 && is_whole(buf_str(&pem)) &&
	    !strstr(buf_str(out), buf_str(&pem)))
		buf_printf(out, "%s\n", buf_str(&pem));
}

static int read_directory(const char *path, const char *pattern, struct buf *out, struct err *err)
{
	AUTO_CLOSE int fd = path_open(path, O_RDONLY | O_DIRECTORY, 0, err);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);

	if (!directory)
		return fd < 0 ? -1 : err_sys(err, "%s", path);
	fd_take(&fd);
	for (const struct dirent *entry; out->len < PEM_LIMIT && (entry = readdir(directory));) {
		AUTO_FREE char *file = xasprintf("%s/%s", path, entry->d_name);

		if (entry->d_type != DT_DIR && fnmatch(pattern, entry->d_name, 0) == 0)
			read_entry(file, out);
	}
	closedir(directory);
	return out->len ? 0 : err_set(err, "%s holds no PEM file", path);
}

int http_pem_read_directory(const char *path, struct buf *out, struct err *err)
{
	return read_directory(path, "*", out, err);
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

void http_pem_each_system_file(host_file_found *found, void *context)
{
	AUTO_FREE char *list = xstrdup(variable("SSL_CERT_DIR"));

	if (variable("SSL_CERT_FILE"))
		found(context, variable("SSL_CERT_FILE"), HOST_FILE);
	found(context, X509_get_default_cert_file(), HOST_FILE);
	found(context, X509_get_default_cert_dir(), HOST_DIRECTORY);
	for (char *rest = list, *directory; (directory = strsep(&rest, ":"));)
		if (*directory)
			found(context, directory, HOST_DIRECTORY);
}

/* The bundle lies in the system's directory, so it takes both variables to replace it. */
static void read_system(const char *file, const char *directories, struct buf *out)
{
	AUTO_FREE char *bundle = xasprintf("%s/ca-certificates.crt", X509_get_default_cert_dir());
	AUTO_FREE char *list = xstrdup(directories);
	struct err ignored;

	if (file)
		http_pem_read(file, out, &ignored);
	if (!(file && directories) && http_pem_read(bundle, out, &ignored) < 0)
		http_pem_read(X509_get_default_cert_file(), out, &ignored);
	/* There, as for OpenSSL, only the names that are hashes count. */
	if (!directories)
		read_directory(X509_get_default_cert_dir(), "????????.[0-9]*", out, &ignored);
	for (char *rest = list, *directory; (directory = strsep(&rest, ":"));)
		http_pem_read_directory(directory, out, &ignored);
}

static X509_STORE *parse(const struct buf *pem)
{
	BIO *text = BIO_new_mem_buf(buf_str(pem), (int)pem->len);
	X509_STORE *store = X509_STORE_new();

	if (!text || !store)
		abort();
	/* One that is malformed does not end the list. */
	while (!BIO_eof(text)) {
		X509 *certificate = PEM_read_bio_X509_AUX(text, NULL, NULL, "");

		if (certificate)
			X509_STORE_add_cert(store, certificate);
		X509_free(certificate);
	}
	X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
	BIO_free(text);
	ERR_clear_error();
	return store;
}

/* Parsing a bundle takes as long as dozens of requests, so all connections share the result. */
X509_STORE *http_pem_system_roots(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct digest parsed;
	static X509_STORE *shared;
	AUTO_BUF struct buf pem = { 0 };
	struct digest digest;
	X509_STORE *store;

	read_system(variable("SSL_CERT_FILE"), variable("SSL_CERT_DIR"), &pem);
	digest = digest_bytes(NULL, buf_str(&pem), pem.len);
	pthread_mutex_lock(&lock);
	/* Files that cannot be read just now do not replace those that could. */
	if (!digest_equal(&digest, &parsed) && (pem.len || !shared)) {
		X509_STORE_free(shared);
		shared = parse(&pem);
		parsed = digest;
	}
	X509_STORE_up_ref(store = shared);
	pthread_mutex_unlock(&lock);
	return store;
}
