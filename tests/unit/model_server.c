#include "tests/unit/model_server.h"

#include "backend/base/timer.h"

#include <stdio.h>
#include <string.h>

#define EPOCH_MS (20000 * DAY)

struct model model;

struct model_watch {
	struct watch *watch;
	LIST_ENTRY(model_watch) link;
};

/* A call on its way there, or its reply on its way back. */
struct exchange {
	struct call *call;
	struct timer timer;
	struct reply reply;
	struct model_grant *granted;
	msec_t latency_ms;
	char name[128], error[192];
};

static void free_secret(void *secret)
{
	free(((struct model_secret *)secret)->path);
	free(secret);
}

void model_reset(void)
{
	map_clear(&model.secrets, free_secret);
	for (size_t i = 0; i < model.grant_count; i++) {
		json_decref(model.grants[i]->auth);
		free(model.grants[i]);
	}
	free(model.grants);
	json_decref(model.login_state);
	json_decref(model.login_state_seen);
	model = (struct model){ .latency_ms = 10, .timeout_ms = 10 * SECOND };
}

struct model_secret *model_add(const char *path, enum model_kind kind, msec_t ttl_ms,
			       msec_t max_ttl_ms)
{
	struct model_secret *secret = NEW(struct model_secret);

	*secret = (struct model_secret){
		.kind = kind,
		.path = xstrdup(path),
		.version = 1,
		.ttl_ms = ttl_ms,
		.max_ttl_ms = max_ttl_ms,
	};
	map_put_str(&model.secrets, path, secret);
	return secret;
}

void model_put(struct model_secret *secret)
{
	struct model_watch *entry;

	secret->version++;
	secret->refusal = OUTCOME_OK;
	LIST_FOREACH(entry, &model.watches, link)
		if (streq(entry->watch->query->path, secret->path))
			entry->watch->changed(entry->watch);
}

static struct model_grant *grant_new(msec_t ttl_ms, msec_t max_ttl_ms)
{
	struct model_grant *grant = NEW(struct model_grant);

	grant->number = (unsigned)model.grant_count;
	grant->start = timer_now();
	grant->ttl_ms = ttl_ms;
	grant->limit = max_ttl_ms ? grant->start + max_ttl_ms : NEVER;
	grant->end = ttl_ms ? msec_min(grant->start + ttl_ms, grant->limit) : NEVER;
	*PUSH(model.grants, model.grant_count) = grant;
	return grant;
}

struct model_grant *model_issue_token(msec_t ttl_ms, msec_t max_ttl_ms)
{
	return grant_new(ttl_ms, max_ttl_ms);
}

struct model_grant *model_grant(const char *name)
{
	const char *dash = name ? strrchr(name, '-') : NULL;
	size_t number = dash ? strtoul(dash + 1, NULL, 10) : SIZE_MAX;

	return number < model.grant_count ? model.grants[number] : NULL;
}

msec_t model_end(const struct model_grant *grant)
{
	return grant->token ? msec_min(grant->end, grant->token->end) : grant->end;
}

bool model_alive(const struct model_grant *grant)
{
	return grant && timer_now() < model_end(grant);
}

void model_revoke(struct model_grant *grant)
{
	if (!model_alive(grant))
		return;
	grant->revoked = true;
	grant->end = timer_now();
}

void model_skip(msec_t ms)
{
	model.unseen_ms += ms;
	for (size_t i = 0; i < model.grant_count; i++) {
		struct model_grant *grant = model.grants[i];

		grant->start -= ms;
		grant->end -= grant->end < NEVER ? ms : 0;
		grant->limit -= grant->limit < NEVER ? ms : 0;
	}
}

static void refuse(struct exchange *exchange, enum outcome outcome, const char *cause)
{
	const struct query *query = exchange->call->query;

	snprintf(exchange->error, sizeof(exchange->error), "vault %s: %s",
		 query ? query->path : "auth", cause);
	json_decref(exchange->reply.value);
	exchange->granted = NULL;
	exchange->reply =
		(struct reply){ .outcome = outcome, .error = exchange->error, .cause = cause };
	if (outcome == OUTCOME_OUTAGE)
		exchange->reply.retry_after_ms = model.retry_after_ms;
}

static void refuse_because(struct exchange *exchange, enum outcome outcome, enum reason reason,
			   const char *cause)
{
	refuse(exchange, outcome, cause);
	exchange->reply.reason = reason;
}

/* Durations are whole seconds. */
static void tell(struct exchange *exchange, struct model_grant *grant, bool warn)
{
	exchange->granted = grant;
	if (grant->end >= NEVER)
		return;
	exchange->reply.ttl_ms = msec_max((grant->end - timer_now()) / SECOND, 1) * SECOND;
	exchange->reply.renewable = true;
	exchange->reply.capped = warn && grant->end < timer_now() + grant->ttl_ms;
}

static void serve_login(struct exchange *exchange)
{
	struct model_grant *token = model.supplied;

	json_decref(model.login_state_seen);
	model.login_state_seen = json_incref(exchange->call->login_state);
	if (model.login_refused || (token && !model_alive(token))) {
		refuse(exchange, OUTCOME_DENIED, "login refused");
	} else {
		if (!token) {
			token = grant_new(model.token_ttl_ms, model.token_max_ttl_ms);
			token->auth = json_incref(exchange->call->auth);
			token->uses_left = model.token_uses;
		}
		snprintf(exchange->name, sizeof(exchange->name), "token-%u", token->number);
		exchange->reply.token = exchange->name;
		exchange->reply.supplied = model.supplied;
		exchange->reply.uses_left = token->uses_left;
		tell(exchange, token, !model.supplied);
	}
	exchange->reply.login_state = model.login_state;
}

static void serve_renewal(struct exchange *exchange, struct model_grant *grant)
{
	msec_t now = timer_now(), left = grant ? (grant->limit - now) / SECOND * SECOND : 0;

	if (!model_alive(grant)) {
		refuse(exchange, OUTCOME_GONE, "lease not found");
	} else if (grant->secret && (model.database_down || model.renewals_broken)) {
		refuse(exchange, OUTCOME_TRANSIENT, "failed to renew entry");
	} else if (left <= 0 || grant->end >= NEVER) {
		refuse(exchange, OUTCOME_FINAL, "cannot renew");
	} else {
		grant->end = left < grant->ttl_ms ? grant->limit : now + grant->ttl_ms;
		grant->renewals++;
		tell(exchange, grant, true);
	}
}

static void mint(struct exchange *exchange, struct model_secret *secret, struct model_grant *token)
{
	struct model_grant *lease =
		secret->cached ? secret->cached : grant_new(secret->ttl_ms, secret->max_ttl_ms);
	char user[32];

	lease->secret = secret;
	secret->minted++;
	snprintf(user, sizeof(user), "user-%u", lease->number);
	exchange->reply.value =
		json_pack("{s:{s:s, s:s}}", "data", "username", user, "password", user);
	exchange->granted = lease;
	if (secret->kind == MODEL_DATABASE || secret->kind == MODEL_TOKEN) {
		lease->token = secret->orphan ? NULL : token;
		exchange->reply.outlives_login = secret->orphan;
		snprintf(exchange->name, sizeof(exchange->name), "%s/lease-%u", secret->path,
			 lease->number);
		exchange->reply.lease_id = exchange->name;
		tell(exchange, lease, true);
	} else if (secret->kind == MODEL_CERTIFICATE) {
		if (secret->issuer_end)
			lease->end = msec_min(lease->end, secret->issuer_end);
		lease->limit = lease->end;
		exchange->reply.expires_in_ms = lease->end - timer_now();
	}
	if (model.on_mint)
		model.on_mint(lease);
}

static void serve_fetch(struct exchange *exchange, struct model_grant *token)
{
	struct model_secret *secret = map_get_str(&model.secrets, exchange->call->query->path);
	char text[32];

	if (secret && secret->same_as)
		secret = secret->same_as;
	if (secret)
		secret->fetches++;
	if (!secret || secret->refusal == OUTCOME_MISSING) {
		refuse(exchange, OUTCOME_MISSING, "no such secret");
	} else if (secret->refusal) {
		refuse(exchange, secret->refusal, "refused");
	} else if (token && token->start < secret->granted_at) {
		refuse_because(exchange, OUTCOME_DENIED, REASON_POLICY, "permission denied");
	} else if (secret->kind == MODEL_DATABASE && model.database_down) {
		refuse(exchange, OUTCOME_TRANSIENT, "connection refused");
	} else if (secret->kind != MODEL_KV) {
		mint(exchange, secret, token);
	} else {
		snprintf(text, sizeof(text), "v%u", secret->version);
		exchange->reply.value = json_pack("{s:{s:s}}", "data", "key", text);
		exchange->reply.canonical_path = secret->canonical_path;
		if (secret->changes_at)
			exchange->reply.refresh_in_ms =
				msec_max(secret->changes_at - timer_now(), SECOND);
	}
}

static void serve_revocation(struct exchange *exchange)
{
	if (model.revoke_denied)
		refuse(exchange, OUTCOME_DENIED, "permission denied");
	else if (model.database_down)
		refuse(exchange, OUTCOME_TRANSIENT, "failed to revoke entry");
	else
		model_revoke(model_grant(exchange->call->lease_id));
}

static void serve_confirmation(struct exchange *exchange, const struct model_grant *lease)
{
	if (model.confirm_denied)
		refuse(exchange, OUTCOME_DENIED, "permission denied");
	else if (!model_alive(lease))
		refuse(exchange, OUTCOME_GONE, "lease not found");
	else
		exchange->reply.ttl_ms = msec_max((lease->end - timer_now()) / SECOND * SECOND, 1);
}

static struct model_secret *secret_of(const struct call *call)
{
	return call->query ? map_get_str(&model.secrets, call->query->path) : NULL;
}

static void serve(struct exchange *exchange)
{
	const struct call *call = exchange->call;
	const struct model_secret *secret = secret_of(call);
	/* A token that was fetched as a secret acts on itself. */
	bool is_child = call->lease_id && secret && secret->kind == MODEL_TOKEN;
	struct model_grant *token = is_child ? NULL : model_grant(call->token);

	if (model.sealed && !(call->op == CALL_PROBE && model.probe_lies))
		refuse(exchange, OUTCOME_OUTAGE, "Vault is sealed");
	else if (call->op == CALL_PROBE)
		return;
	else if (call->op == CALL_LOGIN)
		serve_login(exchange);
	else if (secret && secret->throttled)
		refuse_because(exchange, OUTCOME_TRANSIENT, REASON_THROTTLED,
			       "rate limit exceeded");
	else if (token && token->auth && timer_now() < token->start + model.lag_ms)
		refuse_because(exchange,
			       call->op == CALL_TOKEN_RENEW ? OUTCOME_GONE : OUTCOME_BAD_TOKEN,
			       REASON_UNKNOWN_TOKEN, "permission denied");
	else if (call->op == CALL_TOKEN_RENEW)
		serve_renewal(exchange, token);
	else if (call->op == CALL_TOKEN_REVOKE)
		model_revoke(token);
	else if (!is_child && !model_alive(token))
		refuse(exchange, OUTCOME_BAD_TOKEN, "invalid token");
	else if (call->op == CALL_FETCH)
		serve_fetch(exchange, token);
	else if (call->op == CALL_RENEW)
		serve_renewal(exchange, model_grant(call->lease_id));
	else if (call->op == CALL_CONFIRM)
		serve_confirmation(exchange, model_grant(call->lease_id));
	else
		serve_revocation(exchange);
	if (token && token->uses_left && !model.sealed && call->op != CALL_LOGIN) {
		exchange->reply.uses_spent = 1;
		if (!--token->uses_left)
			model_revoke(token);
	}
}

static void exchange_free(struct exchange *exchange)
{
	timer_cancel(&exchange->timer);
	json_decref(exchange->reply.value);
	free(exchange);
}

static void deliver(struct timer *timer)
{
	struct exchange *exchange = container_of(timer, struct exchange, timer);
	struct model_grant *grant = exchange->granted;

	if (grant) {
		grant->delivered = true;
		grant->told_before = grant->told_end;
		grant->told_end = grant->end;
		grant->told_at = timer_now();
	}
	model.in_flight--;
	exchange->call->done(exchange->call, &exchange->reply);
	exchange_free(exchange);
}

static void arrive(struct timer *timer)
{
	struct exchange *exchange = container_of(timer, struct exchange, timer);
	const struct model_secret *secret = secret_of(exchange->call);
	bool hung = model.frozen || (secret && secret->hung) ||
		    (model.renewals_hang && exchange->call->op == CALL_RENEW);

	if (!hung)
		serve(exchange);
	exchange->reply.server_wall_ms =
		(EPOCH_MS + timer_now() + model.unseen_ms) / SECOND * SECOND;
	if (hung || (model.losing_replies && exchange->call->op != CALL_PROBE)) {
		refuse(exchange, OUTCOME_OUTAGE, "timed out");
		exchange->reply.maybe_minted = exchange->call->op == CALL_FETCH;
		timer_set(timer, timer_now() + model.timeout_ms, deliver);
	} else {
		timer_set(timer, timer_now() + exchange->latency_ms / 2, deliver);
	}
}

static void model_send(struct provider *provider UNUSED, struct call *call)
{
	struct exchange *exchange = NEW(struct exchange);
	const struct model_secret *secret = call->op == CALL_FETCH ? secret_of(call) : NULL;

	exchange->call = call;
	exchange->latency_ms = secret && secret->latency_ms ? secret->latency_ms : model.latency_ms;
	call->in_flight = exchange;
	model.calls[call->op]++;
	if (++model.in_flight > model.most_in_flight)
		model.most_in_flight = model.in_flight;
	if (model.on_call)
		model.on_call(call);
	timer_set(&exchange->timer, timer_now() + exchange->latency_ms / 2, arrive);
}

static void model_cancel(struct provider *provider UNUSED, struct call *call)
{
	model.in_flight--;
	exchange_free(call->in_flight);
}

static void model_watch(struct provider *provider UNUSED, struct watch *watch)
{
	struct model_watch *entry = NEW(struct model_watch);

	entry->watch = watch;
	watch->watching = entry;
	model.watch_count++;
	LIST_INSERT_HEAD(&model.watches, entry, link);
}

static void model_unwatch(struct provider *provider UNUSED, struct watch *watch)
{
	struct model_watch *entry = watch->watching;

	model.watch_count--;
	LIST_REMOVE(entry, link);
	free(entry);
}

static void model_close(struct provider *provider)
{
	free(provider);
}

struct provider *model_open(json_t *server UNUSED)
{
	static const struct provider_ops polled = { model_send, model_cancel, NULL, NULL,
						    model_close };
	static const struct provider_ops watched = { model_send, model_cancel, model_watch,
						     model_unwatch, model_close };
	struct provider *provider = NEW(struct provider);

	provider->ops = model.watchable ? &watched : &polled;
	return provider;
}
