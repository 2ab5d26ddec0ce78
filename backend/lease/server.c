#include "backend/lease/core.h"

#define DEFAULT_BACKOFF_MS 250
#define DEFAULT_MAX_BACKOFF_MS (15 * SECOND)
#define LONGEST_RETRY_AFTER_MS (5 * MINUTE)

/* Calls in flight. A lane with none may always send one. */
#define MAX_IN_FLIGHT 16
static const unsigned lane_width[LANES] = {
	[LANE_TOKEN] = 12, [LANE_RENEW] = 12, [LANE_REVOKE] = 8, [LANE_READ] = 12, [LANE_MINT] = 12,
};

/* After an outage the rate starts at PACE_STEP a second, and gains as much each second. */
#define PACE_STEP 50
#define PACE_MAX 500
#define PACE_AT_LEAST_MS (5 * SECOND)

static const char *const call_names[] = {
	[CALL_LOGIN] = "login",
	[CALL_TOKEN_RENEW] = "token-renew",
	[CALL_TOKEN_REVOKE] = "token-revoke",
	[CALL_FETCH] = "fetch",
	[CALL_RENEW] = "renew",
	[CALL_REVOKE] = "revoke",
};

static char *identity_of(json_t *json)
{
	AUTO_JSON json_t *bare = json_copy(json);
	struct buf text = { 0 };

	json_object_del(bare, "backoff_ms");
	json_object_del(bare, "max_backoff_ms");
	json_write(&text, bare);
	return buf_take(&text);
}

void server_tune(struct server *server, json_t *json)
{
	msec_t first = json_get_int(json, "backoff_ms", 0);
	msec_t max = json_get_int(json, "max_backoff_ms", 0);

	server->backoff.first_ms = first > 0 ? msec_min(first, DAY) : DEFAULT_BACKOFF_MS;
	server->backoff.max_ms = max > 0 ? msec_min(max, DAY) : DEFAULT_MAX_BACKOFF_MS;
}

struct server *server_acquire(struct engine *engine, json_t *json)
{
	AUTO_FREE char *identity = identity_of(json);
	struct server *server = map_get_str(&engine->servers, identity);

	if (!server) {
		server = NEW(struct server);
		server->engine = engine;
		server->json = json_incref(json);
		server->identity = xstrdup(identity);
		if (!provider_parse(json_get_str(json, "provider"), &server->kind))
			server->kind = PROVIDER_VAULT;
		server_tune(server, json);
		map_put_str(&engine->servers, identity, server);
	}
	server->refs++;
	return server;
}

void server_release(struct server *server)
{
	if (--server->refs)
		return;
	outage_stop(server);
	timer_cancel(&server->pump);
	if (server->provider)
		server->provider->ops->close(server->provider);
	map_remove_str(&server->engine->servers, server->identity);
	json_decref(server->json);
	free(server->identity);
	free(server);
}

struct provider *server_provider(struct server *server)
{
	if (!server->provider)
		server->provider = server->engine->host.open_provider(server->json);
	return server->provider;
}

const char *server_address(const struct server *server)
{
	const char *first =
		json_string_value(json_array_get(json_object_get(server->json, "addresses"), 0));

	return first ? first : json_get_str(server->json, "state_dir");
}

json_t *server_status(const struct server *server)
{
	size_t revocations = server->duties[DUTY_DUE] + server->duties[DUTY_AWAITED];

	return json_pack(
		"{s:s, s:o, s:b, s:I, s:o, s:I, s:I}", "provider", provider_name(server->kind),
		"address", json_text(server_address(server)), "up", !server->down, "down_for_ms",
		(json_int_t)(server->down ? timer_now() - server->outage_since : 0), "error",
		json_text(server->down ? server->error : NULL), "unseen_credentials",
		(json_int_t)server->unseen, "revocations_due", (json_int_t)revocations);
}

void server_set_duty(struct server *server, enum duty *duty, enum duty now)
{
	server->duties[*duty] -= *duty != DUTY_NONE;
	server->duties[now] += now != DUTY_NONE;
	*duty = now;
}

msec_t server_retry_ms(struct server *server, unsigned failures, msec_t end,
		       const struct reply *reply)
{
	msec_t pause = schedule_retry_ms(server->backoff, failures, end - timer_now(),
					 engine_jitter(server->engine));

	return msec_max(pause, reply ? msec_min(reply->retry_after_ms, LONGEST_RETRY_AFTER_MS) : 0);
}

struct request *request_new(struct server *server, enum call_op op, const struct request_ops *ops,
			    void *context)
{
	struct request *request = NEW(struct request);

	request->server = server;
	request->call.op = op;
	request->ops = ops;
	request->context = context;
	return request;
}

void request_describe(struct request *request, const char *task, const struct query *query,
		      const char *lease_id)
{
	request->task = xstrdup(task);
	request->call.lease_id = request->lease_id = xstrdup(lease_id);
	if (query) {
		query_copy(&request->query, query);
		request->call.query = &request->query;
	}
}

void request_use_token(struct request *request, struct token *token)
{
	request->token = token;
	request->call.token = token->text;
	request->call.auth = json_incref(token->login->auth);
	token->requests++;
}

static void request_free(struct request *request)
{
	if (request->token && !--request->token->requests)
		token_wake(request->token);
	json_decref(request->call.auth);
	json_decref(request->call.memo);
	query_free(&request->query);
	free(request->task);
	free(request->lease_id);
	free(request);
}

static bool may_mint(const struct request *request)
{
	return request->lane == LANE_MINT || request->call.op == CALL_LOGIN;
}

static void land(struct request *request)
{
	request->server->in_flight[request->lane]--;
	request->server->engine->minting -= may_mint(request);
	server_wake(request->server);
}

void request_cancel(struct request **slot)
{
	struct request *request = *slot;

	if (!request)
		return;
	*slot = NULL;
	if (request->sent_tick) {
		request->server->provider->ops->cancel(request->server->provider, &request->call);
		land(request);
	} else {
		queue_remove(&request->server->lanes[request->lane], &request->entry);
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
		.maybe_minted = reply->maybe_minted && request->lane == LANE_MINT,
		.took_ms = timer_now() - request->sent_at,
	};

	request->server->unseen += event.maybe_minted;
	engine_emit(request->server->engine, &event);
}

static void call_done(struct call *call, const struct reply *given)
{
	struct request *request = container_of(call, struct request, call);
	struct reply reply = *given;

	if (reply.outcome != OUTCOME_OK && !reply.error)
		reply.error = "the provider gave no reason";
	if (reply.lease_id && !*reply.lease_id)
		reply.lease_id = NULL;
	land(request);
	report(request, &reply);
	outage_observe(request->server, request, &reply);
	request->ops->done(request, &reply);
	request_free(request);
}

static void send_request(struct server *server, struct request *request)
{
	struct provider *provider = server_provider(server);
	msec_t now = timer_now();

	if (server->paced) {
		msec_t rate = PACE_STEP * (1 + (now - server->recovered_at) / SECOND);

		server->next_send = now + SECOND / msec_min(rate, PACE_MAX);
	}
	request->sent_at = now;
	request->sent_tick = engine_tick(server->engine);
	request->call.done = call_done;
	server->in_flight[request->lane]++;
	server->engine->minting += may_mint(request);
	provider->ops->send(provider, &request->call);
}

/* The request with the earliest deadline among the lanes that have room. */
static struct request *next_request(const struct server *server)
{
	struct queue_entry *best = NULL;
	unsigned total = 0;

	for (enum lane lane = 0; lane < LANES; lane++)
		total += server->in_flight[lane];
	for (enum lane lane = 0; lane < LANES; lane++) {
		struct queue_entry *first = queue_first(&server->lanes[lane]);
		unsigned busy = server->in_flight[lane];

		if (!first || (server->engine->quiet && lane != LANE_REVOKE))
			continue;
		if (busy && (busy >= lane_width[lane] || total >= MAX_IN_FLIGHT))
			continue;
		if (!best || queue_before(first, best))
			best = first;
	}
	return best ? container_of(best, struct request, entry) : NULL;
}

static void pump(struct timer *timer)
{
	struct server *server = container_of(timer, struct server, pump);
	struct request *request;

	while (!server->down && (request = next_request(server))) {
		if (server->paced && timer_now() < server->next_send) {
			timer_set(timer, server->next_send, pump);
			return;
		}
		queue_remove(&server->lanes[request->lane], &request->entry);
		if (!request->ops->prepare || request->ops->prepare(request))
			send_request(server, request);
		else
			request_free(request);
	}
}

static bool has_backlog(const struct server *server)
{
	for (enum lane lane = 0; lane < LANES; lane++)
		if (server->lanes[lane].count)
			return true;
	return false;
}

void server_wake(struct server *server)
{
	if (!server->down && has_backlog(server))
		timer_set(&server->pump, timer_now(), pump);
}

static void tell_held(struct request *request)
{
	if (!request->told && request->ops->held)
		request->ops->held(request, request->server->error);
	request->told = true;
}

void server_tell_held(struct server *server)
{
	server->untold = false;
	for (enum lane lane = 0; lane < LANES; lane++)
		for (size_t i = 1; i <= server->lanes[lane].count; i++)
			tell_held(container_of(server->lanes[lane].entries[i], struct request,
					       entry));
}

void request_submit(struct request *request, enum lane lane, msec_t deadline, unsigned failures)
{
	struct server *server = request->server;

	if (server->paced && !has_backlog(server) &&
	    timer_now() >= server->recovered_at + PACE_AT_LEAST_MS)
		server->paced = false;
	request->lane = lane;
	request->entry.rank = failures > 1 ? NEVER + timer_now() : deadline;
	request->entry.order = engine_tick(server->engine);
	queue_add(&server->lanes[lane], &request->entry);
	if (!server->down) {
		server_wake(server);
	} else if (request->urgent) {
		server->untold = true;
		outage_probe_now(server);
	} else {
		tell_held(request);
	}
}
