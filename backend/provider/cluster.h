/*
 * The addresses of one server, and requests that move on from one that fails to the next. Each
 * follows one redirect, whose target is never remembered. Loop thread.
 */
#pragma once

#include "backend/base/http.h"
#include "backend/provider/verdict.h"

struct cluster {
	json_t *server;
	struct http_client *client;
	size_t preferred; /* the address to try first */
	struct {
		unsigned timeouts; /* in a row */
		msec_t timed_out_at;
	} lanes[HTTP_LANES];
	size_t last_served_by;
	msec_t last_served_at;
};

/* Embed it, zeroed. Fill in `request` but for its address, target, body and `done`. */
struct exchange {
	struct http_request request;
	void (*done)(struct exchange *exchange, const struct http_response *response);

	struct cluster *cluster;
	char *target, *body, *headers[HTTP_MAX_HEADERS]; /* the exchange frees these */
	char *redirect;
	size_t address, tried;
	msec_t sent_at;
};

void cluster_init(struct cluster *cluster, json_t *server, unsigned connections_per_lane);
void cluster_free(struct cluster *cluster);
/* Its first address; "" if there is none. */
const char *cluster_name(const struct cluster *cluster);
/* `usual`, or longer for a server that has shown that it needs longer. */
msec_t cluster_timeout(const struct cluster *cluster, enum http_lane lane, msec_t usual);

void exchange_send(struct exchange *exchange, struct cluster *cluster);
/*
 * Call it from `done` with every verdict. True if that was an outage and the request has gone to
 * the next address, so that `done` will be called again. A request marked `once` goes on only if
 * it surely had no effect. Otherwise an outage's cause gains the address. A timeout
 * becomes TRANSIENT if that address has been serving other requests meanwhile.
 */
bool exchange_fail_over(struct exchange *exchange, const struct http_response *response,
			struct verdict *verdict);
/* Cancels it if need be, and leaves it zeroed. */
void exchange_reset(struct exchange *exchange);

/* Pure: the origin that `response` from the address `from` may send us on to, or NULL. Free it. */
char *cluster_redirect(const char *from, const struct http_response *response);
