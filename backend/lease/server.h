/*
 * One server, and the requests that wait for it. They go out in order of deadline, a bounded number
 * at a time. While a probe says that the server is down, they are held.
 */
#pragma once

#include "backend/base/map.h"
#include "backend/base/queue.h"
#include "backend/base/timer.h"
#include "backend/lease/engine.h"
#include "backend/lease/schedule.h"

#include <sys/queue.h>

/* A request that has waited this long for its turn or its answer is late. */
#define LATE_MS SECOND

/* Each kind of request queues by itself, so that a slow kind cannot starve the others. */
enum lane { LANE_TOKEN, LANE_RENEW, LANE_REVOKE, LANE_READ, LANE_MINT, LANES };

/* The requests of a lane that have one of these in common may take only a part of it. */
enum quota_kind { QUOTA_PATH, QUOTA_MOUNT, QUOTA_TASK, QUOTA_KINDS };

/* What a lease or a token adds to the revocations that are due, and to engine_busy(). */
enum duty { DUTY_NONE, DUTY_DUE, DUTY_AWAITED, DUTIES };

/* Requests that await their answer, and those of them that are not late yet. */
struct load {
	unsigned open, prompt;
};

struct quota;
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
	const struct request_ops *ops;
	void *context;
	struct server *server;
	LIST_ENTRY(request) link;
	struct token *token;
	char *task, *lease_id;
	msec_t submitted_at, sent_at;
	uint64_t sent_tick; /* 0 unless it awaits its answer */
	struct timer timer; /* until it is late, or is to be sent again */
	bool prepared;
	bool told;     /* that it is held */
	bool urgent;   /* somebody asked for it: probe afresh before calling it held */
	bool may_mint; /* a lease or a token */
	bool replaces; /* a lease or a certificate */

	/* dispatch.c's */
	enum lane lane;
	struct queue_entry entry;
	struct quota *quotas[QUOTA_KINDS]; /* or NULL */
	struct quota *set_aside_by;        /* it is in that one's queue, not in the lane's */
	struct load load;
};

struct server {
	struct engine *engine;
	json_t *json;
	char *identity;
	enum provider_kind kind;
	struct provider *provider; /* NULL until first needed */
	struct backoff backoff;
	size_t refs;
	LIST_HEAD(, request) requests;
	size_t duties[DUTIES];
	uint64_t unseen; /* fetches whose answer was lost */
	msec_t step_ms;  /* how far the wall clock has jumped since the server last told the time */

	/* dispatch.c's */
	struct queue lanes[LANES];
	struct load loads[LANES];
	struct map quotas;
	struct timer pump;
	bool paced;
	msec_t recovered_at, next_send;

	/* outage.c's */
	bool down, untold, announced, probing, probe_again;
	char *error;     /* the cause of the outage, or NULL */
	char *suspicion; /* the error of a call that the next probe is to judge, or NULL */
	msec_t outage_since, logged_at, next_suspicion_log, probe_sent_at;
	unsigned flaps;
	struct call probe;
	struct timer probe_timer;
};

/* server.c */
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

/* request.c */
struct request *request_new(struct server *server, enum call_op op, const struct request_ops *ops,
			    void *context);
/* Says whom it is for, before it is submitted. `task` and `query` may be NULL. */
void request_describe(struct request *request, const char *task, const struct query *query);
void request_use_token(struct request *request, struct token *token);
/* A call on `lease`, described and with its token. */
struct request *request_for_lease(struct lease *lease, enum call_op op,
				  const struct request_ops *ops);
/* What has failed again and again goes behind the rest. May call `held`. */
void request_submit(struct request *request, enum lane lane, msec_t deadline, unsigned failures);
/* Drops `*request`, if any, sent or not, and clears it. */
void request_cancel(struct request **request);
/* Its turn has come, and it has left the queue. */
void request_go(struct request *request);
void request_tell_held(struct server *server);

/* dispatch.c */
void dispatch_join(struct request *request);
void dispatch_queue(struct request *request);
/* What it now takes up of its lane and quotas. */
void dispatch_set_load(struct request *request, struct load load);
/* The server would not serve its path: until it does, that path gets one call a second. */
void dispatch_set_refused(struct request *request, bool refused);
void dispatch_leave(struct request *request);
/* Whether it is sent and unanswered, or queued behind only such as are late. */
bool dispatch_is_stuck(const struct request *request);
/* What `request`, which may be NULL, waits for, if it is late. It names nothing of another task. */
const char *dispatch_delay(const struct request *request);
/* The server is back: the backlog goes out at a rising rate. */
void dispatch_resume(struct server *server);
void dispatch_stop(struct server *server);

/* outage.c */
/* Has a probe judge the server soon. `error` is that of the call that gave cause, or NULL. */
void outage_suspect(struct server *server, const char *error);
/* A probe that is sent from now on will answer. */
void outage_probe_now(struct server *server);
void outage_stop(struct server *server);
