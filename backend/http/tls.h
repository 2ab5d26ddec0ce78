/* A client's TLS settings. Their files are read off the loop and handed to libcurl as bytes. */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#include <openssl/types.h>

/* All may be NULL. The first of the three CA settings that is given replaces the system's. */
struct http_tls {
	const char *ca_cert, *ca_cert_bytes, *ca_path;
	const char *client_cert, *client_key;
	const char *tls_server_name; /* sent and verified in place of the address's host */
	bool tls_skip_verify;
};

struct http_pems {
	struct buf ca, cert, key;
	X509_STORE *roots; /* the system's, where no CA is given */
};

struct http_pems_read;

bool http_tls_has_files(const struct http_tls *tls);

/* `done` gets the files and may take them, or NULL and the reason. Loop thread. */
struct http_pems_read *http_pems_read(const struct http_tls *tls,
				      void (*done)(void *context, struct http_pems *pems,
						   const char *error),
				      void *context);
/* `done` will not be called. */
void http_pems_abandon(struct http_pems_read *read);
void http_pems_free(struct http_pems *pems);

/*
 * Sets up a libcurl easy handle, which `pems->roots` must outlast. Fails rather than connect with
 * less than was asked for.
 */
int http_tls_apply(void *easy, const struct http_tls *tls, const struct http_pems *pems,
		   struct err *err);
