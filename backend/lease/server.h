/*
 * One server, and the requests that wait for it. They go out in order of deadline, a bounded number
 * at a time. While the server is down they are held, and one probe looks for its recovery.
 */
#pragma once

#include "backend/base/queue.h"
#include "backend/base/timer.h"
#include "backend/lease/engine.h"
#include "backend/lease/schedule.h"

/* Each kind of request queues by itself, so that a slow kind cannot starve the others. */
enum lane { LANE_TOKEN, LANE_RENEW, LANE_REVOKE, LANE_READ, LANE_MINT, LANES };

/* What a lease or a token adds to the revocations that are due, and to engine_busy(). */
enum duty { DUTY_NONE, DUTY_DUE, DUTY_AWAITED, DUTIES };

struct request;

/* A request is over once `prepare` has returned false or `done` is called: forget it there. */
struct request_ops {
	/* Optional. Its turn has come: completes the call, or returns false to drop it. */
	bool (*prepare)(struct request *request);
	/* Optional. It waits because the server is down. Must not make or cancel requests. */
	void (*held)(struct request *request, const char *cause);
	void (*done)(struct request *request, const struct reply *reply);
};

/* It owns all that its call points to. */
struct request {
	struct call call;
	struct query query;
	struct queue_entry entry;
	const struct request_ops *ops;
	void *context;
	struct server *server;
	struct token *token;
	char *task, *lease_id;
	enum lane lane;
	msec_t sent_at;
	uint64_t sent_tick; /* 0 until it is sent */
	bool told;          /* that it is held */
	bool urgent;        /* somebody asked for it: probe afresh before calling it held */
	bool replaces;      /* a lease or a certificate */
};

struct server {
	struct engine *engine;
	json_t *json;
	char *identity;
	enum provider_kind kind;
	struct provider *provider; /* NULL until first needed */
	struct backoff backoff;
	size_t refs;

	struct queue lanes[LANES];
	unsigned in_flight[LANES];
	struct timer pump;
	size_t duties[DUTIES];
	uint64_t unseen; /* fetches whose answer was lost */

	/* An outage lasts until a call succeeds; `down` only until a probe does. */
	bool down, untold, paced, announced;
	char *error; /* the cause of the outage, or NULL */
	msec_t outage_since, outage_ended, logged_at, recovered_at, next_send;
	unsigned flaps;
	struct call probe;
	bool probing;
	msec_t probe_sent_at;
	struct timer probe_timer;
};

/* Counted. The backoff is no part of a server's identity, and server_tune() sets it. */
struct server *server_acquire(struct engine *engine, json_t *json);
void server_tune(struct server *server, json_t *json);
/* With no request left, and not from inside a provider's callback. */
void server_release(struct server *server);

struct provider *server_provider(struct server *server);
const char *server_address(const struct server *server);
json_t *server_status(const struct server *server);
void server_set_duty(struct server *server, enum duty *duty, enum duty now);
/* The pause before another try of something that is late at `end`. `reply` may be NULL. */
msec_t server_retry_ms(struct server *server, unsigned failures, msec_t end,
		       const struct reply *reply);

struct request *request_new(struct server *server, enum call_op op, const struct request_ops *ops,
			    void *context);
/* Says whom it is for. `query` and `lease_id` may be NULL. */
void request_describe(struct request *request, const char *task, const struct query *query,
		      const char *lease_id);
void request_use_token(struct request *request, struct token *token);
/* What has failed again and again goes behind the rest. May call `held`. */
void request_submit(struct request *request, enum lane lane, msec_t deadline, unsigned failures);
/* Drops `*request`, if any, sent or not, and clears it. */
void request_cancel(struct request **request);

/* Between server.c and outage.c. */
void server_wake(struct server *server);
void server_tell_held(struct server *server);
void outage_observe(struct server *server, const struct request *request,
		    const struct reply *reply);
void outage_probe_now(struct server *server);
void outage_stop(struct server *server);
