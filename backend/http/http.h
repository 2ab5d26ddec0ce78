/*
 * HTTP/1.1 on the event loop, through libcurl. A client has one TLS identity and its own
 * connections, which no other client ever uses. It follows no redirect, and queues nothing: each
 * open request takes a connection, so its caller bounds them. Loop thread.
 */
#pragma once

#include "backend/base/timer.h"
#include "backend/http/message.h"
#include "backend/http/tls.h"

#include <sys/queue.h>

#define HTTP_MAX_HEADERS 4

/* The caller owns a request and all it points to, and keeps them until `done` or http_cancel(). */
struct http_request {
	const char *method;
	const char *address;                   /* http://, https:// or unix:// */
	const char *target;                    /* "/path?query", already encoded */
	const char *headers[HTTP_MAX_HEADERS]; /* "Name: value"; any may be NULL */
	const char *body;                      /* or NULL */
	const char *content_type;              /* a constant; NULL for JSON */
	msec_t timeout_ms; /* of silence, counted once the TLS files are at hand */
	bool once;         /* never send it twice, as libcurl would when a reused connection dies */
	bool reread_tls;   /* read the certificate files afresh first */
	bool direct;       /* through no proxy */
	/* Never called from inside http_send(). The response lasts until it returns. */
	void (*done)(struct http_request *request, const struct http_response *response);

	/* The client's. */
	struct http_client *client; /* NULL while idle */
	struct http_transfer *transfer;
	struct timer timer;
	TAILQ_ENTRY(http_request) link;
};

/* Does no I/O, and starts libcurl only when first used. The strings in `tls` must outlive it. */
struct http_client *http_client_new(const struct http_tls *tls);
/* With no request left, and not from inside a `done`. */
void http_client_free(struct http_client *client);

void http_send(struct http_client *client, struct http_request *request);
/* Safe on an idle request. */
void http_cancel(struct http_request *request);
