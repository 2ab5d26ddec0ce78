#include "backend/provider/vault_reply.h"

#include <string.h>

#define ANY_ASK (~0u)
#define ASK(name) (1u << VAULT_ASK_##name)
#define FETCHES (ASK(READ) | ASK(WRITE))

#define LONGEST_TTL (100 * 365 * DAY)
/* A static credential's `ttl` rests at 0 until the rotation really runs. */
#define ROTATION_POLL SECOND

/* The first row that fits decides. A status of 0 and NULL words fit any. */
static const struct rule {
	unsigned asks;
	int status;
	const char *words;
	enum outcome outcome;
	bool unsure;
} rules[] = {
	{ ANY_ASK, 503, NULL, OUTCOME_OUTAGE, false },
	{ ANY_ASK, 500, "node not active", OUTCOME_OUTAGE, false },
	{ ANY_ASK, 500, "Vault is sealed", OUTCOME_OUTAGE, false },
	{ ANY_ASK, 500, "Vault is in standby mode", OUTCOME_OUTAGE, false },
	{ ANY_ASK, 0, "leadership lost", OUTCOME_OUTAGE, true },
	{ ANY_ASK, 0, "node is not the leader", OUTCOME_OUTAGE, true },
	{ ANY_ASK, 0, "error during forwarded RPC", OUTCOME_OUTAGE, true },
	{ ANY_ASK, 403, NULL, OUTCOME_DENIED, false },

	{ ASK(RENEW), 400, "lease not found", OUTCOME_GONE, false },
	{ ASK(RENEW), 400, "lease expired", OUTCOME_GONE, false },
	{ ASK(RENEW), 400, "invalid lease", OUTCOME_GONE, false },
	{ ASK(RENEW), 400, "token not found", OUTCOME_GONE, false },
	{ ASK(RENEW), 0, "past the max TTL", OUTCOME_FINAL, false },
	{ ASK(RENEW), 400, "not renewable", OUTCOME_FINAL, false },
	{ ASK(RENEW), 400, "cannot be renewed", OUTCOME_FINAL, false },
	{ ASK(RENEW), 400, "could not find role", OUTCOME_FINAL, false },
	/* It is Vault's own way into the database that is broken, not the leased user. */
	{ ASK(RENEW), 400, "failed to connect", OUTCOME_TRANSIENT, false },
	{ ASK(RENEW), 400, "does not exist", OUTCOME_GONE, false },

	{ ASK(REVOKE), 400, "cannot be revoked", OUTCOME_DENIED, false },

	{ FETCHES, 404, "namespace not found", OUTCOME_DENIED, false },
	{ FETCHES, 404, NULL, OUTCOME_MISSING, false },
	{ FETCHES, 400, "unknown role", OUTCOME_MISSING, false },
	{ FETCHES, 400, "Upgrading from non-versioned", OUTCOME_TRANSIENT, false },
	{ FETCHES, 400, "Waiting for the primary", OUTCOME_TRANSIENT, false },
	{ FETCHES | ASK(LOGIN), 400, "connection refused", OUTCOME_TRANSIENT, false },
	{ FETCHES | ASK(LOGIN), 400, NULL, OUTCOME_DENIED, false },
	{ FETCHES | ASK(LOGIN), 404, NULL, OUTCOME_DENIED, false },
	{ FETCHES | ASK(LOGIN), 405, NULL, OUTCOME_DENIED, false },
	{ FETCHES, 413, NULL, OUTCOME_DENIED, false },

	{ ANY_ASK, 0, NULL, OUTCOME_TRANSIENT, false },
};

static bool is_envelope(const json_t *body)
{
	return json_object_get(body, "data") || json_object_get(body, "auth") ||
	       json_object_get(body, "lease_id");
}

static bool warns(const json_t *body, const char *words)
{
	const json_t *warning;
	size_t index;

	json_array_foreach(json_object_get(body, "warnings"), index, warning)
		if (json_is_string(warning) && strstr(json_string_value(warning), words))
			return true;
	return false;
}

/* False unless `errors` is a list of strings, as Vault's is and other APIs' are not. */
static bool join_errors(struct buf *said, const json_t *errors)
{
	const json_t *error;
	size_t index;

	json_array_foreach(errors, index, error) {
		if (!json_is_string(error))
			return false;
		buf_printf(said, "%s%s", index ? "; " : "", json_string_value(error));
	}
	return json_is_array(errors);
}

static void classify_error(struct vault_answer *answer, enum vault_ask ask, const char *said,
			   const json_t *hidden)
{
	const struct rule *rule = rules;

	while (!(rule->asks & 1u << ask) || (rule->status && rule->status != answer->status) ||
	       (rule->words && !strstr(said, rule->words)))
		rule++;
	if (rule->outcome == OUTCOME_MISSING && !*said)
		said = "no such secret";
	verdict_quote(&answer->verdict, rule->outcome, said, answer->status, hidden);
	answer->verdict.unsure = rule->unsure;
	if (answer->status == 403 && rule->outcome == OUTCOME_DENIED)
		answer->refusal = strstr(said, "invalid token")    ? VAULT_REFUSED_TOKEN
				  : strstr(said, "error occurred") ? VAULT_REFUSED_POLICY
								   : VAULT_REFUSED_BARE;
}

/* A 404 with a whole envelope is KV v2's. */
static void classify_absence(struct vault_answer *answer)
{
	const json_t *metadata = json_object_get(json_object_get(answer->body, "data"), "metadata");

	answer->wrong_kv_path = warns(answer->body, "Invalid path for a versioned K/V");
	if (answer->wrong_kv_path)
		verdict_set(&answer->verdict, OUTCOME_DENIED,
			    "not a path of this KV version 2 mount, whose secrets are under data/ "
			    "(404)");
	else
		verdict_set(&answer->verdict, OUTCOME_MISSING, "%s (404)",
			    !metadata                              ? "no such secret"
			    : json_get_bool(metadata, "destroyed") ? "this version was destroyed"
								   : "this version was deleted");
}

static void classify_success(struct vault_answer *answer, enum vault_ask ask,
			     const struct http_response *response)
{
	const char *type = http_header(response, "Content-Type");
	bool empty = answer->status != 200 && !response->body.len;

	if (empty ? ask == VAULT_ASK_WRITE || ask == VAULT_ASK_REVOKE : is_envelope(answer->body))
		return;
	/* Some paths answer with bare JSON or PEM. That is one secret's fault, not the server's. */
	if ((1u << ask & FETCHES) && (empty || answer->body ||
				      (type && str_after(type, "application/") &&
				       !strstr(type, "json") && !strstr(type, "ml"))))
		verdict_set(&answer->verdict, OUTCOME_FAILED, "the answer is not a secret (%d)",
			    answer->status);
	else
		verdict_from_stranger(&answer->verdict, response, "Vault");
}

/* TRANSIENT stands for "ask something else": a standby's health says nothing of its leader. */
static void classify_health(struct vault_answer *answer, const struct http_response *response)
{
	const json_t *sealed = json_object_get(answer->body, "sealed");
	int status = answer->status;

	if (status == 200 && json_is_false(sealed))
		return;
	if (status < 500 && status != 472 && status != 474)
		verdict_set(&answer->verdict, OUTCOME_TRANSIENT, "not the active node (%d)",
			    status);
	else if (!sealed)
		verdict_from_stranger(&answer->verdict, response, "Vault");
	else
		verdict_set(&answer->verdict, OUTCOME_OUTAGE, "%s (%d)",
			    status == 501          ? "Vault is not initialised"
			    : json_is_true(sealed) ? "Vault is sealed"
						   : "this node serves no requests",
			    status);
}

void vault_classify(struct vault_answer *answer, enum vault_ask ask,
		    const struct http_response *response, const json_t *hidden)
{
	AUTO_BUF struct buf said = { 0 };
	AUTO_JSON json_t *body = NULL;
	struct err err;

	*answer = (struct vault_answer){ .status = response->status };
	if ((ask != VAULT_ASK_HEALTH || response->failure != HTTP_ANSWERED) &&
	    verdict_from_transport(&answer->verdict, response))
		return;
	body = json_parse(buf_str(&response->body), response->body.len, &err);
	answer->body = json_is_object(body) ? json_incref(body) : NULL;
	answer->date = http_date(response);
	if (ask == VAULT_ASK_HEALTH)
		classify_health(answer, response);
	else if (answer->status / 100 == 2)
		classify_success(answer, ask, response);
	else if (join_errors(&said, json_object_get(body, "errors")))
		classify_error(answer, ask, buf_str(&said), hidden);
	else if (answer->status == 404 && (1u << ask & FETCHES) &&
		 json_object_get(body, "request_id") && is_envelope(body))
		classify_absence(answer);
	else
		verdict_from_stranger(&answer->verdict, response, "Vault");
	if (answer->verdict.outcome != OUTCOME_OK)
		answer->verdict.retry_after_ms = http_retry_after(response);
}

static msec_t seconds_in(const json_t *object, const char *key)
{
	return msec_min(msec_max(json_get_int(object, key, 0), 0), LONGEST_TTL / SECOND) * SECOND;
}

void vault_read_grant(struct reply *reply, const json_t *body)
{
	const json_t *auth = json_object_get(body, "auth"), *data = json_object_get(body, "data");
	const json_t *grant = json_is_object(auth) ? auth : body;

	if (grant == body && json_object_get(data, "creation_ttl")) {
		/* A token in its last second also has a `ttl` of 0. */
		reply->ttl_ms =
			msec_max(seconds_in(data, "ttl"), !!json_get_str(data, "expire_time"));
		reply->renewable = json_get_bool(data, "renewable");
		return;
	}
	reply->ttl_ms = seconds_in(grant, "lease_duration");
	reply->renewable = json_get_bool(grant, "renewable");
	reply->capped = warns(body, "exceeded the effective max_ttl");
}

/* By the server's clock, where ours disagrees with it. Its Date is rounded down to a second. */
static msec_t time_until(msec_t end, msec_t date, msec_t wall)
{
	bool agree = !date || (wall >= date && wall < date + 2 * SECOND);

	return msec_max(end - (agree ? wall : date + SECOND), 1);
}

static msec_t own_expiry(const struct vault_answer *answer, const json_t *data, msec_t wall)
{
	int64_t expiration = json_get_int(data, "expiration", 0);
	const json_t *auth = json_object_get(answer->body, "auth");
	const json_t *wrapping = json_object_get(answer->body, "wrap_info");

	if (expiration > 0 && json_get_str(data, "certificate"))
		return time_until(msec_min(expiration, NEVER / SECOND / 2) * SECOND, answer->date,
				  wall);
	if (json_is_object(auth))
		return seconds_in(auth, "lease_duration");
	if (json_is_object(wrapping))
		return seconds_in(wrapping, "ttl");
	if (json_get_str(data, "secret_id"))
		return seconds_in(data, "secret_id_ttl");
	/* Identity tokens and cloud access tokens. */
	if (json_get_str(data, "token"))
		return msec_max(seconds_in(data, "ttl"), seconds_in(data, "token_ttl"));
	return 0;
}

/* The countdown would make each reading a change, so `ttl` becomes the period, or goes. */
static void steady_static_credential(struct reply *reply, json_t *data)
{
	json_t *period = json_object_get(data, "rotation_period");

	reply->refresh_in_ms = msec_max(seconds_in(data, "ttl"), ROTATION_POLL);
	if (period)
		json_object_set(data, "ttl", period);
	else
		json_object_del(data, "ttl");
}

static bool looks_versioned(const json_t *data)
{
	const json_t *metadata = json_object_get(data, "metadata");

	return json_is_object(json_object_get(data, "data")) &&
	       json_object_get(metadata, "version") && json_object_get(metadata, "created_time");
}

void vault_read_secret(struct reply *reply, const struct vault_answer *answer,
		       enum vault_engine engine, bool versioned, msec_t wall)
{
	static const char *const kept[] = { "request_id", "lease_id", "lease_duration", "renewable",
					    "warnings",   "auth",     "wrap_info" };
	const char *lease_id = json_get_str(answer->body, "lease_id");
	json_t *data = json_object_get(answer->body, "data");

	data = json_is_object(data) ? json_incref(data) : json_object();
	reply->value = json_pack("{s:o}", "data", data);
	for (size_t i = 0; i < ARRAY_LEN(kept); i++) {
		json_t *member = json_object_get(answer->body, kept[i]);

		if (member && !json_is_null(member))
			json_object_set(reply->value, kept[i], member);
	}
	if (versioned ? json_is_object(json_object_get(data, "data"))
		      : engine == VAULT_ENGINE_UNKNOWN && looks_versioned(data))
		json_object_set_new(reply->value, "kv2", json_true());
	if (engine == VAULT_ENGINE_UNKNOWN && streq(json_get_str(answer->body, "mount_type"), "kv"))
		engine = VAULT_ENGINE_KV1;
	if (lease_id && *lease_id) {
		reply->lease_id = json_get_str(reply->value, "lease_id");
		reply->ttl_ms = seconds_in(answer->body, "lease_duration");
		reply->renewable = json_get_bool(answer->body, "renewable");
		reply->capped = warns(answer->body, "exceeded the effective max_ttl");
	}
	/* A stored secret's fields are the user's, and mean nothing, but for version 1's hint. */
	if (engine == VAULT_ENGINE_KV1 && !reply->lease_id && json_object_get(data, "ttl"))
		reply->refresh_in_ms = seconds_in(answer->body, "lease_duration");
	if (engine == VAULT_ENGINE_KV1 || engine == VAULT_ENGINE_KV2)
		return;
	if (json_object_get(data, "last_vault_rotation") && json_object_get(data, "ttl"))
		steady_static_credential(reply, data);
	else
		reply->expires_in_ms = own_expiry(answer, data, wall);
}
