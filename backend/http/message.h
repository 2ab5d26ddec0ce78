/* Responses, addresses and URL encoding. No I/O. Any thread. */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/clock.h"
#include "backend/base/json.h"

enum http_failure {
	HTTP_ANSWERED,
	HTTP_BROKEN, /* in a way that the next seven do not name */
	HTTP_NO_CONNECTION,
	HTTP_NO_SUCH_HOST,
	HTTP_TLS,
	HTTP_UNTRUSTED,   /* the server's certificate */
	HTTP_WRONG_NAME,  /* in that certificate */
	HTTP_CERT_NEEDED, /* the server demands the client's */
	HTTP_NOT_TLS,     /* the port speaks none */
	HTTP_TIMED_OUT,
	HTTP_TOO_LARGE,
	HTTP_WITHHELD, /* not sent, since it would not be safe to */
};

struct http_response {
	enum http_failure failure;
	const char *error; /* unless answered */
	bool sent;         /* the server may have received the request */
	int status;
	bool from_this_host; /* as far as its connection shows */
	struct buf headers;  /* "Name: value", each ended by NUL */
	struct buf body;
	bool is_parsed; /* a large body is parsed off the loop, for http_json() */
	json_t *parsed;
};

/* The body, which the caller releases; NULL unless it is JSON. */
json_t *http_json(const struct http_response *response);
/* The value of a header, whatever the case of its name, or NULL. */
const char *http_header(const struct http_response *response, const char *name);
/* A header that is a whole number, or 0. */
int64_t http_header_number(const struct http_response *response, const char *name);
/* The server's own clock, in whole seconds as milliseconds since 1970, or 0. */
msec_t http_date(const struct http_response *response);
/* What Retry-After asks for, up to five minutes, or 0. */
msec_t http_retry_after(const struct http_response *response);

/* Appends `len` bytes, percent-encoding all but unreserved characters and those in `keep`. */
void http_add_encoded(struct buf *out, const char *text, size_t len, const char *keep);
/* Appends "&NAME=VALUE" to a query or a form, unless `value` is NULL or empty. */
void http_add_parameter(struct buf *out, const char *name, const char *value);
/* False if a server would resolve `path` to another: it has an empty, "." or ".." segment. */
bool http_path_is_plain(const char *path);

struct http_address {
	bool tls;
	char *socket;      /* for unix://, otherwise NULL */
	char *host, *port; /* an IPv6 host keeps its brackets */
	char *path;        /* without a final slash, so usually empty */
	char *origin;      /* "scheme://host:port", or the unix:// address */
};

#define AUTO_ADDRESS CLEANUP(http_address_free)

/* `address` starts zeroed. The error does not quote `text`, which may hold a password. */
int http_address_parse(struct http_address *address, const char *text, struct err *err);
/* Loopback, or a socket. */
bool http_address_is_local(const struct http_address *address);
/* Whether a no_proxy list, or NULL, has it: by domain, IP or network, and perhaps port. */
bool http_address_is_listed(const struct http_address *address, const char *no_proxy);
void http_address_free(struct http_address *address);
