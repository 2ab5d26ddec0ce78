#include "backend/provider/vault/reply.h"

#include "backend/base/text.h"

#include <string.h>

#define ANY (~0u)
#define TO(name) (1u << VAULT_TO_##name)
#define FETCHES (TO(READ) | TO(WRITE))

/* The first row that fits decides. A status of 0 and NULL words fit any. */
static const struct rule {
	unsigned purposes;
	int status;
	const char *words;
	enum outcome outcome;
	bool unsure;
	enum reason reason;
} rules[] = {
	{ ANY, 0, "Vault is sealed", OUTCOME_OUTAGE, false, REASON_SEALED },
	{ ANY, 503, NULL, OUTCOME_OUTAGE, false, REASON_NO_LEADER },
	{ ANY, 500, "node not active", OUTCOME_OUTAGE, false, REASON_NO_LEADER },
	{ ANY, 500, "Vault is in standby mode", OUTCOME_OUTAGE, false, REASON_NO_LEADER },
	{ ANY, 0, "leadership lost", OUTCOME_OUTAGE, true, REASON_NO_LEADER },
	{ ANY, 0, "node is not the leader", OUTCOME_OUTAGE, true, REASON_NO_LEADER },
	{ ANY, 0, "error during forwarded RPC", OUTCOME_OUTAGE, true, REASON_NO_LEADER },
	/* Vault Proxy's and Vault Agent's, when they cannot reach Vault. */
	{ ANY, 500, "failed to get the response", OUTCOME_OUTAGE, true, REASON_UNREACHABLE },
	{ TO(RENEW), 0, "invalid accessor", .outcome = OUTCOME_GONE },
	{ ANY, 403, NULL, .outcome = OUTCOME_DENIED },

	{ TO(RENEW), 400, "lease not found", .outcome = OUTCOME_GONE },
	{ TO(RENEW), 400, "lease expired", .outcome = OUTCOME_GONE },
	{ TO(RENEW), 400, "invalid lease", .outcome = OUTCOME_GONE },
	{ TO(RENEW), 400, "token not found", .outcome = OUTCOME_GONE },
	{ TO(RENEW), 0, "past the max TTL", .outcome = OUTCOME_FINAL },
	{ TO(RENEW), 400, "not renewable", .outcome = OUTCOME_FINAL },
	{ TO(RENEW), 400, "cannot be renewed", .outcome = OUTCOME_FINAL },
	{ TO(RENEW), 400, "could not find role", .outcome = OUTCOME_FINAL },
	/* It is Vault's own way into the database that is broken, not the leased user. */
	{ TO(RENEW), 400, "failed to connect", .outcome = OUTCOME_TRANSIENT },
	{ TO(RENEW), 400, "does not exist", .outcome = OUTCOME_GONE },

	{ TO(REVOKE), 400, "cannot be revoked", .outcome = OUTCOME_DENIED },

	{ FETCHES, 404, "namespace not found", .outcome = OUTCOME_DENIED },
	{ FETCHES, 404, NULL, .outcome = OUTCOME_MISSING },
	{ FETCHES, 400, "unknown role", .outcome = OUTCOME_MISSING },
	{ FETCHES, 400, "Upgrading from non-versioned", .outcome = OUTCOME_TRANSIENT },
	{ FETCHES, 400, "Waiting for the primary", .outcome = OUTCOME_TRANSIENT },
	{ FETCHES | TO(LOG_IN), 400, "connection refused", .outcome = OUTCOME_TRANSIENT },
	/* The AWS login, when STS does not answer Vault. */
	{ TO(LOG_IN), 400, "error making request", .outcome = OUTCOME_TRANSIENT },
	{ TO(LOG_IN), 400, "received error code 5", .outcome = OUTCOME_TRANSIENT },
	{ TO(LOG_IN), 400, "<Code>Throttling", .outcome = OUTCOME_TRANSIENT },
	{ FETCHES | TO(LOG_IN), 400, NULL, .outcome = OUTCOME_DENIED },
	{ FETCHES | TO(LOG_IN), 404, NULL, .outcome = OUTCOME_DENIED },
	{ FETCHES | TO(LOG_IN), 405, NULL, .outcome = OUTCOME_DENIED },
	{ FETCHES, 413, NULL, .outcome = OUTCOME_DENIED },

	{ ANY, 0, NULL, .outcome = OUTCOME_TRANSIENT },
};

static bool is_envelope(const json_t *body)
{
	return json_object_get(body, "data") || json_object_get(body, "auth") ||
	       json_object_get(body, "lease_id") || json_object_get(body, "wrap_info");
}

bool vault_warns(const json_t *body, const char *words)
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

/* Vault echoes roles, paths and parameters, so words that the request had are not its own. */
static bool says(const char *said, const char *words, const struct vault_question *question)
{
	return strstr(said, words) && !(question->sent && strcasestr(question->sent, words));
}

static enum vault_refusal refusal_in(const char *said, const struct vault_question *question)
{
	if (says(said, "invalid token", question))
		return VAULT_REFUSED_TOKEN;
	if (says(said, "error occurred", question) || says(said, "preflight capability", question))
		return VAULT_REFUSED_POLICY;
	return VAULT_REFUSED_BARE;
}

static void classify_error(struct vault_answer *answer, const struct vault_question *question,
			   const char *said)
{
	const struct rule *rule = rules;

	while (!(rule->purposes & 1u << question->purpose) ||
	       (rule->status && rule->status != answer->status) ||
	       (rule->words && !says(said, rule->words, question)))
		rule++;
	if (rule->outcome == OUTCOME_MISSING && !*said)
		said = "no such secret";
	verdict_quote(&answer->verdict, rule->outcome, said, answer->status, question->hidden);
	answer->verdict.unsure = rule->unsure;
	answer->verdict.reason = rule->reason;
	if (answer->status == 403 && rule->outcome == OUTCOME_DENIED)
		answer->refusal = refusal_in(said, question);
}

/* A 404 with a whole envelope is KV v2's. */
static void classify_absence(struct vault_answer *answer)
{
	const json_t *metadata = json_object_get(json_object_get(answer->body, "data"), "metadata");

	answer->wrong_kv_path = vault_warns(answer->body, "Invalid path for a versioned K/V");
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

/* Text if it can be, so that templates can use it as it is. */
static json_t *envelope_of_raw(const struct buf *raw)
{
	if (text_is_utf8(raw->data, raw->len) && !memchr(raw->data, '\0', raw->len))
		return json_pack("{s:{s:o}}", "data", "raw", json_text(raw->data));
	return json_pack("{s:{s:o}, s:[s]}", "data", "raw", json_bytes(raw->data, raw->len),
			 "binary", "raw");
}

/* A proxy's "back soon" may be plain text or JSON too, so those count only at Vault's paths. */
static bool is_raw(const struct vault_question *question, const struct http_response *response)
{
	const char *type = http_header(response, "Content-Type");

	if (question->raw == VAULT_NEVER_RAW || !response->body.len || !type || strstr(type, "ml"))
		return false;
	return question->raw == VAULT_PUBLISHED ||
	       (str_after(type, "application/") && !strstr(type, "json"));
}

static void classify_success(struct vault_answer *answer, const struct vault_question *question,
			     const struct http_response *response)
{
	enum vault_purpose purpose = question->purpose;
	bool empty = answer->status != 200 && !response->body.len;

	if (empty ? purpose == VAULT_TO_WRITE || purpose == VAULT_TO_REVOKE
		  : is_envelope(answer->body))
		return;
	if (is_raw(question, response)) {
		json_decref(answer->body);
		answer->body = envelope_of_raw(&response->body);
	} else if ((1u << purpose & FETCHES) && (empty || answer->body)) {
		verdict_set(&answer->verdict, OUTCOME_FAILED, "the answer is not a secret (%d)",
			    answer->status);
	} else {
		verdict_from_stranger(&answer->verdict, response, "Vault");
	}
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
	if (sealed)
		answer->verdict.reason = status == 501          ? REASON_NOT_INITIALISED
					 : json_is_true(sealed) ? REASON_SEALED
								: REASON_NO_LEADER;
}

void vault_classify(struct vault_answer *answer, const struct vault_question *question,
		    const struct http_response *response)
{
	enum vault_purpose purpose = question->purpose;
	AUTO_BUF struct buf said = { 0 };
	AUTO_JSON json_t *body = NULL;

	*answer = (struct vault_answer){ .status = response->status, .date = http_date(response) };
	if ((purpose != VAULT_TO_PROBE || response->failure != HTTP_ANSWERED) &&
	    verdict_from_transport(&answer->verdict, response))
		return;
	body = http_json(response);
	answer->body = json_is_object(body) ? json_incref(body) : NULL;
	if (purpose == VAULT_TO_PROBE)
		classify_health(answer, response);
	else if (answer->status / 100 == 2)
		classify_success(answer, question, response);
	else if (join_errors(&said, json_object_get(body, "errors")))
		classify_error(answer, question, buf_str(&said));
	else if (answer->status == 404 && (1u << purpose & FETCHES) &&
		 json_object_get(body, "request_id") && is_envelope(body))
		classify_absence(answer);
	else
		verdict_from_stranger(&answer->verdict, response, "Vault");
	if (answer->verdict.outcome != OUTCOME_OK)
		answer->verdict.retry_after_ms = http_retry_after(response);
}
