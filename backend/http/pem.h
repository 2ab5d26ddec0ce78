/* Certificates and keys, from their files. These block. Any thread. */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"
#include "backend/http/host_file.h"

#include <openssl/types.h>

/* Both append. Vault and Nomad take any PEM files in a directory, not only those named by hash. */
int http_pem_read(const char *path, struct buf *out, struct err *err);
int http_pem_read_directory(const char *path, struct buf *out, struct err *err);

/* What they trust by default, with SSL_CERT_FILE and SSL_CERT_DIR. A new reference. */
X509_STORE *http_pem_system_roots(void);
/* The files and directories that that may read. It does not block. */
void http_pem_each_system_file(host_file_found *found, void *context);
