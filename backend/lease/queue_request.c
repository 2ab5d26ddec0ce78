/* The life of one request, from whoever makes it to the provider and back. */
#include "backend/lease/queue.h"

/* For so long, a standby that lags may not know a token that the leader has issued. */
#define TOKEN_IS_NEW_MS (5 * SECOND)
#define SHORTEST_PAUSE_MS 200
/* A backlog is scattered over this long for each request but the first, and a minute at most. */
#define SCATTER_EACH_MS 250
#define SCATTER_MOST_MS MINUTE

static const char *const call_names[] = {
	[CALL_LOGIN] = "login",
	[CALL_TOKEN_RENEW] = "token-renew",
	[CALL_TOKEN_REVOKE] = "token-revoke",
	[CALL_FETCH] = "fetch",
	[CALL_RENEW] = "renew",
	[CALL_REVOKE] = "revoke",
	[CALL_CONFIRM] = "confirm",
};

struct request *request_new(struct server *server, enum call_op op, const struct request_ops *ops,
			    void *context, const char *task, const struct query *query)
{
	struct request *request = NEW(struct request);

	request->server = server;
	request->call.op = op;
	request->ops = ops;
	request->context = context;
	request->task = xstrdup(task);
	if (query) {
		query_copy(&request->query, query);
		request->call.query = &request->query;
	}
	LIST_INSERT_HEAD(&server->requests, request, link);
	return request;
}

void request_set_token(struct request *request, struct token *token, const struct token_ops *ops)
{
	request->token = token;
	request->token_ops = ops;
}

static void request_free(struct request *request)
{
	dispatch_leave(request);
	timer_cancel(&request->timer);
	LIST_REMOVE(request, link);
	if (request->token)
		request->token_ops->release(request->token);
	json_decref(request->call.auth);
	json_decref(request->call.login_state);
	json_decref(request->call.value);
	query_free(&request->query);
	free(request->task);
	free((char *)request->call.lease_id);
	free(request);
}

static bool spends_token(const struct request *request)
{
	return request->token && request->call.op != CALL_LOGIN;
}

static void end_call(struct request *request, unsigned uses_spent)
{
	timer_cancel(&request->timer);
	dispatch_set_load(request, (struct load){ 0 });
	request->server->engine->minting -= request->may_mint;
	if (spends_token(request))
		request->token_ops->settle(request->token, uses_spent);
}

static void abandon_call(struct request *request)
{
	request->server->provider->ops->cancel(request->server->provider, &request->call);
	request->sent_tick = 0;
	end_call(request, CALL_MOST_USES);
}

void request_cancel(struct request **slot)
{
	struct request *request = *slot;

	if (!request)
		return;
	*slot = NULL;
	if (request->sent_tick)
		abandon_call(request);
	request_free(request);
}

/* Once each: a server that flaps must not keep a slow call from ever being answered. */
void request_repeat_unanswered(struct server *server)
{
	struct request *request;

	LIST_FOREACH(request, &server->requests, link) {
		if (!request->sent_tick || request->may_mint || request->repeated)
			continue;
		abandon_call(request);
		request->repeated = true;
		dispatch_queue(request);
	}
}

static void report(const struct request *request, const struct reply *reply)
{
	bool ok = reply->outcome == OUTCOME_OK;
	struct engine_event event = {
		.what = call_names[request->call.op],
		.task = request->task,
		.provider = provider_name(request->server->kind),
		.path = request->query.path,
		.lease_id = request->call.lease_id ? request->call.lease_id : reply->lease_id,
		.error = ok ? NULL : reply->error,
		.outcome = reply->outcome,
		.replaced = ok && request->replaces,
		.maybe_minted = reply->maybe_minted && request->may_mint,
		.took_ms = timer_now() - request->sent_at,
	};

	request->server->unseen += event.maybe_minted;
	engine_emit(request->server->engine, &event);
}

static void pause_ended(struct timer *timer)
{
	dispatch_queue(container_of(timer, struct request, timer));
}

void request_scatter(struct server *server)
{
	struct request *request;
	msec_t span = -SCATTER_EACH_MS;

	LIST_FOREACH(request, &server->requests, link)
		span = msec_min(span + SCATTER_EACH_MS, SCATTER_MOST_MS);
	LIST_FOREACH(request, &server->requests, link) {
		msec_t within;

		if (!request->entry.slot || request->prepared || !request->ops->slack)
			continue;
		/* A third leaves time for retries, and polls then come at thrice their rate. */
		within = msec_min(request->ops->slack(request) / 3, span);
		if (within <= 0)
			continue;
		dispatch_dequeue(request);
		dispatch_set_load(request, (struct load){ 0 });
		timer_set(&request->timer,
			  timer_now() + within * engine_jitter(server->engine) / JITTER_MAX,
			  pause_ended);
	}
}

void request_hurry(struct request *request)
{
	if (request && !request->prepared && timer_pending(&request->timer))
		timer_set(&request->timer, timer_now(), pause_ended);
}

static void go_later(struct request *request, msec_t pause)
{
	request->sent_tick = 0;
	dispatch_set_load(request, (struct load){ 0 });
	timer_set(&request->timer, timer_now() + msec_max(pause, SHORTEST_PAUSE_MS), pause_ended);
}

static bool goes_again(struct request *request, const struct reply *reply)
{
	msec_t age;

	if (reply->reason != REASON_UNKNOWN_TOKEN || !request->token)
		return false;
	age = request->token_ops->age(request->token, request->sent_at);
	if (age >= TOKEN_IS_NEW_MS)
		return false;
	go_later(request, msec_min(age, TOKEN_IS_NEW_MS - age));
	return true;
}

bool reply_is_transient(const struct reply *reply)
{
	return reply->outcome == OUTCOME_OUTAGE || reply->outcome == OUTCOME_TRANSIENT;
}

bool reply_is_gone(const struct reply *reply)
{
	return reply->outcome == OUTCOME_OK || reply->outcome == OUTCOME_GONE ||
	       reply->outcome == OUTCOME_MISSING || reply->outcome == OUTCOME_BAD_TOKEN;
}

static void finish(struct request *request, const struct reply *reply)
{
	if (request->kind == REQUEST_REVOKE && !reply_is_transient(reply))
		request->server->engine->revoked++;
	request->ops->done(request, reply);
	request_free(request);
}

static void call_done(struct call *call, const struct reply *given)
{
	struct request *request = container_of(call, struct request, call);
	struct reply reply = *given;

	if (reply.outcome != OUTCOME_OK && !reply.error)
		reply.error = "the provider gave no reason";
	if (reply.lease_id && !*reply.lease_id)
		reply.lease_id = NULL;
	dispatch_set_refused(request,
			     reply.outcome == OUTCOME_OUTAGE || reply.reason == REASON_THROTTLED);
	end_call(request, reply.uses_spent);
	report(request, &reply);
	if (reply.outcome == OUTCOME_OUTAGE)
		outage_suspect(request->server, reply.error);
	if (!goes_again(request, &reply))
		finish(request, &reply);
}

static void became_late(struct timer *timer)
{
	struct request *request = container_of(timer, struct request, timer);

	dispatch_set_load(request, (struct load){ .open = 1 });
	outage_suspect(request->server, NULL);
}

static void transmit(struct request *request)
{
	struct provider *provider = server_provider(request->server);

	request->sent_at = timer_now();
	request->sent_tick = engine_tick(request->server->engine);
	request->told = false;
	request->call.done = call_done;
	request->server->engine->minting += request->may_mint;
	if (spends_token(request))
		request->token_ops->reserve(request->token);
	dispatch_set_load(request, (struct load){ .open = 1, .prompt = 1 });
	timer_set(&request->timer, timer_now() + LATE_MS, became_late);
	provider->ops->send(provider, &request->call);
}

void request_send(struct request *request)
{
	static const struct reply no_uses = {
		.outcome = OUTCOME_FINAL,
		.error = TOKEN_SPENT,
	};
	enum spend spend = SPEND_NOW;

	if (!request->prepared && request->ops->prepare && !request->ops->prepare(request)) {
		request_free(request);
		return;
	}
	request->prepared = true;
	if (spends_token(request))
		spend = request->token_ops->may_spend(request->token, request->call.op);
	if (spend == SPEND_NOW)
		transmit(request);
	else if (spend == SPEND_LATER)
		go_later(request, 0);
	else
		finish(request, &no_uses);
}

static void tell_outage(struct request *request)
{
	if (!request->told && request->ops->outage)
		request->ops->outage(request, request->server->error);
	request->told = true;
}

void request_tell_outage(struct server *server)
{
	struct request *request;

	server->untold = false;
	LIST_FOREACH(request, &server->requests, link)
		tell_outage(request);
}

void request_submit(struct request *request, enum request_kind kind, msec_t deadline,
		    unsigned failures)
{
	struct server *server = request->server;

	request->kind = kind;
	request->submitted_at = timer_now();
	request->entry.rank = failures > 1 ? NEVER + timer_now() : deadline;
	request->entry.order = engine_tick(server->engine);
	dispatch_join(request);
	dispatch_queue(request);
	if (server->down && request->urgent) {
		server->untold = true;
		outage_probe_now(server);
	} else if (server->down) {
		tell_outage(request);
	}
}
