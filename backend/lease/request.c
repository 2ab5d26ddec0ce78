/* The life of one request, from whoever makes it to the provider and back. */
#include "backend/lease/core.h"

/* For so long, a standby that lags may not know a token that the leader has issued. */
#define TOKEN_IS_NEW_MS (5 * SECOND)
#define SHORTEST_PAUSE_MS 200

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
			    void *context)
{
	struct request *request = NEW(struct request);

	request->server = server;
	request->call.op = op;
	request->ops = ops;
	request->context = context;
	LIST_INSERT_HEAD(&server->requests, request, link);
	return request;
}

void request_describe(struct request *request, const char *task, const struct query *query)
{
	request->task = xstrdup(task);
	if (query) {
		query_copy(&request->query, query);
		request->call.query = &request->query;
	}
}

void request_use_token(struct request *request, struct token *token)
{
	request->token = token;
	request->call.token = token->text;
	json_decref(request->call.auth);
	request->call.auth = json_incref(token->login->auth);
	token->requests++;
}

struct request *request_for_lease(struct lease *lease, enum call_op op,
				  const struct request_ops *ops)
{
	const struct secret *secret = lease->secret;
	struct request *request = request_new(lease->token->login->server, op, ops, lease);

	request_describe(request, secret->owner->task, &secret->share->query);
	request_use_token(request, lease->token);
	request->call.lease_id = request->lease_id = xstrdup(lease->id);
	request->call.value = json_incref(lease->value);
	return request;
}

static void request_free(struct request *request)
{
	dispatch_leave(request);
	timer_cancel(&request->timer);
	LIST_REMOVE(request, link);
	if (request->token && !--request->token->requests)
		token_wake(request->token);
	json_decref(request->call.auth);
	json_decref(request->call.memo);
	json_decref(request->call.value);
	query_free(&request->query);
	free(request->task);
	free(request->lease_id);
	free(request);
}

static bool spends_token(const struct request *request)
{
	return request->token && request->call.op != CALL_LOGIN;
}

static void land(struct request *request, unsigned uses_spent)
{
	timer_cancel(&request->timer);
	dispatch_set_load(request, (struct load){ 0 });
	request->server->engine->minting -= request->may_mint;
	if (spends_token(request))
		token_settle_uses(request->token, uses_spent);
}

void request_cancel(struct request **slot)
{
	struct request *request = *slot;

	if (!request)
		return;
	*slot = NULL;
	if (request->sent_tick) {
		request->server->provider->ops->cancel(request->server->provider, &request->call);
		land(request, CALL_MOST_USES);
	}
	request_free(request);
}

static void report(const struct request *request, const struct reply *reply)
{
	bool ok = reply->outcome == OUTCOME_OK;
	struct engine_event event = {
		.what = call_names[request->call.op],
		.task = request->task,
		.provider = provider_name(request->server->kind),
		.path = request->query.path,
		.lease_id = request->lease_id ? request->lease_id : reply->lease_id,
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

static void go_later(struct request *request, msec_t pause)
{
	request->sent_tick = 0;
	dispatch_set_load(request, (struct load){ 0 });
	timer_set(&request->timer, timer_now() + msec_max(pause, SHORTEST_PAUSE_MS), pause_ended);
}

static bool goes_again(struct request *request, const struct reply *reply)
{
	const struct token *token = request->token;
	msec_t age;

	if (reply->reason != REASON_UNKNOWN_TOKEN || !token || token->supplied)
		return false;
	age = request->sent_at - token->term.start;
	if (age >= TOKEN_IS_NEW_MS)
		return false;
	go_later(request, msec_min(age, TOKEN_IS_NEW_MS - age));
	return true;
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
	land(request, reply.uses_spent);
	report(request, &reply);
	if (reply.outcome == OUTCOME_OUTAGE)
		outage_suspect(request->server, reply.error);
	if (goes_again(request, &reply))
		return;
	request->ops->done(request, &reply);
	request_free(request);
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
		token_reserve_uses(request->token);
	dispatch_set_load(request, (struct load){ .open = 1, .prompt = 1 });
	timer_set(&request->timer, timer_now() + LATE_MS, became_late);
	provider->ops->send(provider, &request->call);
}

void request_go(struct request *request)
{
	static const struct reply no_uses = {
		.outcome = OUTCOME_FINAL,
		.error = TOKEN_SPENT,
	};

	if (!request->prepared && request->ops->prepare && !request->ops->prepare(request)) {
		request_free(request);
		return;
	}
	request->prepared = true;
	if (!spends_token(request) || token_can_spend(request->token, request->call.op)) {
		transmit(request);
	} else if (request->token->spenders) {
		go_later(request, 0);
	} else {
		request->ops->done(request, &no_uses);
		request_free(request);
	}
}

static void tell_held(struct request *request)
{
	if (!request->told && request->ops->held)
		request->ops->held(request, request->server->error);
	request->told = true;
}

void request_tell_held(struct server *server)
{
	struct request *request;

	server->untold = false;
	LIST_FOREACH(request, &server->requests, link)
		tell_held(request);
}

void request_submit(struct request *request, enum lane lane, msec_t deadline, unsigned failures)
{
	struct server *server = request->server;

	request->lane = lane;
	request->submitted_at = timer_now();
	request->entry.rank = failures > 1 ? NEVER + timer_now() : deadline;
	request->entry.order = engine_tick(server->engine);
	dispatch_join(request);
	dispatch_queue(request);
	if (server->down && request->urgent) {
		server->untold = true;
		outage_probe_now(server);
	} else if (server->down) {
		tell_held(request);
	}
}
