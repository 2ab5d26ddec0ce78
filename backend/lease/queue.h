/*
 * The lowest layer: one server, and the requests that wait for it. They go out in order of
 * deadline, a bounded number at a time, and not while a probe says that the server is down.
 */
#pragma once

#include "backend/lease/common.h"

/* A request that has waited this long for its turn or its answer is late. */
#define LATE_MS SECOND
/* The deadline of a revocation, which yields to leases that are about to end. */
#define REVOKE_WITHIN_MS (2 * SECOND)
#define TOKEN_SPENT "the token has too few uses left (num_uses)"

/* Each kind of request queues by itself, so that a slow kind cannot starve the others. */
enum request_kind {
	REQUEST_TOKEN,
	REQUEST_RENEW,
	REQUEST_REVOKE,
	REQUEST_READ,
	REQUEST_MINT,
	REQUEST_KINDS
};

/* The requests of a kind that have one of these in common may take only some of its places. */
enum quota_scope { QUOTA_PATH, QUOTA_MOUNT, QUOTA_TASK, QUOTA_SCOPES };

/* What a lease or a token adds to the revocations that are due, and to engine_busy(). */
enum revocation { REVOCATION_NONE, REVOCATION_DUE, REVOCATION_AWAITED, REVOCATION_STATES };

/* Requests that await their answer, and those of them that are not late yet. */
struct load {
	unsigned open, prompt;
};

struct quota;
struct request;
struct token;

/* A request is over once `prepare` has returned false or `done` is called: forget it there. */
struct request_ops {
	/* Optional. Its turn has come: completes the call, or returns false to drop it. */
	bool (*prepare)(struct request *request);
	/* Optional. It waits because the server is down. Must not make or cancel requests. */
	void (*outage)(struct request *request, const char *cause);
	void (*done)(struct request *request, const struct reply *reply);
	/* Optional. The server is back: for how much longer would it do no harm to go unsent? */
	msec_t (*slack)(const struct request *request);
};

enum spend { SPEND_NOW, SPEND_LATER, SPEND_NEVER };

/* How the login layer accounts for the token of a request. */
struct token_ops {
	enum spend (*may_spend)(const struct token *token, enum call_op op);
	/* A call goes out with it; and has come back, or was cancelled. */
	void (*reserve)(struct token *token);
	void (*settle)(struct token *token, unsigned uses_spent);
	/* How long before `at` leasefs obtained it; NEVER if somebody else did. */
	msec_t (*age)(const struct token *token, msec_t at);
	void (*release)(struct token *token);
};

/* Its maker fills in the call and the three flags after it. It owns all that its call points to. */
struct request {
	struct call call;
	bool urgent;   /* somebody asked for it: probe afresh before telling of an outage */
	bool may_mint; /* a lease or a token */
	bool replaces; /* a lease or a certificate */

	struct query query;
	const struct request_ops *ops;
	void *context;
	struct server *server;
	LIST_ENTRY(request) link;
	struct token *token; /* or NULL */
	const struct token_ops *token_ops;
	char *task;
	msec_t submitted_at, sent_at;
	uint64_t sent_tick; /* 0 unless it awaits its answer */
	struct timer timer; /* until it is late, or is to be queued again */
	bool prepared;
	bool told;     /* of the outage */
	bool repeated; /* after one */

	/* queue_dispatch.c's */
	enum request_kind kind;
	struct queue_entry entry;
	struct quota *quotas[QUOTA_SCOPES]; /* or NULL */
	struct quota *set_aside_by;         /* it is in that one's queue, not in its kind's */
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
	size_t revocations[REVOCATION_STATES];
	uint64_t unseen; /* fetches whose answer was lost */
	msec_t step_ms;  /* how far the wall clock has jumped since the server last told the time */
	void (*told_time)(struct server *server, msec_t server_wall_ms);

	/* queue_dispatch.c's */
	struct queue queues[REQUEST_KINDS];
	struct load loads[REQUEST_KINDS];
	struct map quotas;
	struct timer send_timer;
	bool paced;
	msec_t recovered_at, next_send;

	/* queue_outage.c's */
	bool down, untold, announced, probing, probe_again;
	char *error;     /* the cause of the outage, or NULL */
	char *suspicion; /* the error of a call that the next probe is to judge, or NULL */
	msec_t outage_since, logged_at, next_suspicion_log, probe_sent_at;
	unsigned flaps;
	struct call probe;
	struct timer probe_timer;
};

/* queue_server.c */
/* Counted. The backoff is no part of a server's identity, and server_tune() sets it. */
struct server *server_acquire(struct engine *engine, json_t *json);
struct server *server_ref(struct server *server);
void server_tune(struct server *server, json_t *json);
/* With no request left, and not from inside a provider's callback. */
void server_release(struct server *server);
struct provider *server_provider(struct server *server);
json_t *server_status(const struct server *server);
/* Keeps `*counted` and the server's totals up to date. Nobody waits for one that is `optional`. */
void server_count_revocation(struct server *server, enum revocation *counted, bool due,
			     bool optional);
/* The pause before another try of something that is late at `end`. `reply` may be NULL. */
msec_t server_retry_ms(struct server *server, unsigned failures, msec_t end,
		       const struct reply *reply);
/* After a step of the wall clock. `told_time` follows a good probe, with 0 if that had no time. */
void server_ask_time(struct server *server, msec_t step_ms,
		     void (*told_time)(struct server *server, msec_t server_wall_ms));

/* queue_request.c */
/* `task` and `query` say whom it is for, and may be NULL. */
struct request *request_new(struct server *server, enum call_op op, const struct request_ops *ops,
			    void *context, const char *task, const struct query *query);
/* At most once. The caller fills in the call's token and auth. */
void request_set_token(struct request *request, struct token *token, const struct token_ops *ops);
/* What has failed again and again goes behind the rest. May call `outage`. */
void request_submit(struct request *request, enum request_kind kind, msec_t deadline,
		    unsigned failures);
/* Somebody now waits for `request`, which may be NULL: it uses no more of its slack. */
void request_hurry(struct request *request);
/* Drops `*request`, if any, sent or not, and clears it. */
void request_cancel(struct request **request);
/* Whether another try may fare better. */
bool reply_is_transient(const struct reply *reply);
/* Of a revocation: whether the lease or token no longer exists. */
bool reply_is_gone(const struct reply *reply);

/* queue_dispatch.c */
/* Whether it is sent and unanswered, or queued behind only such as are late. */
bool request_is_stuck(const struct request *request);
/* What `request`, which may be NULL, waits for, if it is late. It names nothing of another task. */
const char *request_delay(const struct request *request);

/* The rest is for this layer alone. */

/* Its turn has come, and it has left the queue. */
void request_send(struct request *request);
void request_tell_outage(struct server *server);
/* The server is back, and the node that has the calls from before may never answer them. */
void request_repeat_unanswered(struct server *server);
/* The server is back, for all hosts at once: what can wait goes at a random time. */
void request_scatter(struct server *server);

void dispatch_join(struct request *request);
void dispatch_queue(struct request *request);
void dispatch_dequeue(struct request *request);
/* What it now takes up of its kind's places and of its quotas. */
void dispatch_set_load(struct request *request, struct load load);
/* The server would not serve its path: until it does, that path gets one call a second. */
void dispatch_set_refused(struct request *request, bool refused);
void dispatch_leave(struct request *request);
/* The server is back: the backlog goes out at a rising rate. */
void dispatch_resume(struct server *server);
void dispatch_stop(struct server *server);

/* Has a probe judge the server soon. `error` is that of the call that gave cause, or NULL. */
void outage_suspect(struct server *server, const char *error);
/* A probe that is sent from now on will answer. */
void outage_probe_now(struct server *server);
void outage_stop(struct server *server);
