/*
 * The addresses of one server, and requests that move on from one that fails to the next. Each
 * follows one redirect, whose target is never remembered.
 *
 * Silence may be a frozen node's or a slow one's. So a request that is harmless to repeat is soon
 * sent a second time, but the first is still awaited, and the earlier answer counts. Loop thread.
 */
#pragma once

#include "backend/http/http.h"
#include "backend/provider/verdict.h"

/* A server may be slow at one of these alone, so it is timed at each apart. */
enum work {
	WORK_READ,
	WORK_RENEWAL,
	WORK_WRITE,
	WORK_OTHER, /* probes and watches, whose answers do not show that it serves */
	WORKS,
};

struct cluster {
	json_t *server;
	const json_t *addresses;
	struct http_tls tls;
	bool sandboxed;
	struct http_client *client;
	size_t preferred; /* the address to try first */
	struct {
		unsigned timeouts; /* in a row */
		msec_t timed_out_at;
		msec_t took_ms; /* for the last answer */
	} paces[WORKS];
	size_t last_served_by;
	msec_t last_served_at;
};

/* One copy of a request, on its way to one address. */
struct attempt {
	struct http_request http;
	struct cluster_request *request;
	size_t address;
	char *redirect;
	msec_t sent_at;
	bool at_gate;
	LIST_ENTRY(attempt) link;
};

/* What an attempt must pass before it goes to its address. */
struct gate {
	/* Either returns true, or puts it on a list and later calls attempt_leave_gate(). */
	bool (*admits)(struct gate *gate, struct attempt *attempt);
};

/* Embed it, zeroed. Fill in `http` but for its address, target, body and `done`. */
struct cluster_request {
	struct http_request http;
	char *target, *body, *headers[HTTP_MAX_HEADERS]; /* freed with it */
	enum work work;
	msec_t repeat_after_ms; /* when to send the second copy; 0: never */
	struct gate *gate;      /* or NULL */
	void (*done)(struct cluster_request *request, const struct http_response *response);

	unsigned copies_sent; /* at most */

	struct cluster *cluster;
	struct attempt first, second, *answered;
	struct timer repeat;
	size_t failed, repeats;
};

void cluster_init(struct cluster *cluster, json_t *server);
void cluster_free(struct cluster *cluster);
/* Its first address; "" if there is none. */
const char *cluster_name(const struct cluster *cluster);
/* How many addresses it has; at least 1. */
size_t cluster_size(const struct cluster *cluster);

/* Both times of a repeated request grow for a server that has shown that it needs longer. */
void cluster_send(struct cluster_request *request, struct cluster *cluster);
/* To that address alone, if its `done` does not call cluster_fail_over(). */
void cluster_send_to(struct cluster_request *request, struct cluster *cluster, size_t address);
/*
 * Call it from `done` with every verdict. True if that was an outage and the request is still on
 * its way to some address, so that `done` will be called again. A request marked `once` goes on
 * only if it surely had no effect. Otherwise an outage's cause gains the address. A timeout becomes
 * TRANSIENT if that address has been serving other requests meanwhile.
 */
bool cluster_fail_over(struct cluster_request *request, const struct http_response *response,
		       struct verdict *verdict);
/* Cancels it if need be, and leaves it zeroed. */
void cluster_request_reset(struct cluster_request *request);

/* Takes it off the gate's list, and sends it; or else answers it with `refusal`. */
void attempt_leave_gate(struct attempt *attempt, const struct http_response *refusal);

/* Pure: the origin that `response` from the address `from` may send us on to, or NULL. Free it. */
char *cluster_redirect(const char *from, const struct http_response *response);
