/* Calls to a provider, one at a time. */
#include "mount/doctor/doctor.h"

#include "backend/base/loop.h"

struct waited_call {
	struct call call;
	struct result result;
	bool done;
};

static void keep_reply(struct call *call, const struct reply *reply)
{
	struct waited_call *waited = container_of(call, struct waited_call, call);

	waited->done = true;
	waited->result = (struct result){
		.outcome = reply->outcome,
		.reason = reply->reason,
		.error = xstrdup(reply->error ? reply->error : ""),
		.cause = xstrdup(reply->cause ? reply->cause : ""),
		.token = xstrdup(reply->token),
		.value = json_incref(reply->value),
		.ttl_ms = reply->ttl_ms,
		.uses_left = reply->uses_left,
		.uses_spent = reply->uses_spent,
		.renewable = reply->renewable,
		.supplied = reply->supplied,
	};
}

struct result doctor_call(struct provider *provider, struct call call)
{
	struct waited_call waited = { .call = call };

	waited.call.done = keep_reply;
	provider->ops->send(provider, &waited.call);
	while (!waited.done)
		loop_turn();
	return waited.result;
}

void result_free(struct result *result)
{
	free(result->error);
	free(result->cause);
	free(result->token);
	json_decref(result->value);
	*result = (struct result){ 0 };
}

struct result doctor_call_address(json_t *server, json_t *address, struct call call)
{
	AUTO_JSON json_t *alone = json_copy(server);
	struct provider *provider;
	struct result result;

	json_object_set_new(alone, "addresses", json_pack("[O]", address));
	provider = provider_open(alone);
	result = doctor_call(provider, call);
	provider->ops->close(provider);
	return result;
}

struct result identity_fetch(struct identity *identity, enum query_kind kind, const char *path,
			     json_t *params)
{
	AUTO_QUERY struct query query = { 0 };
	struct result result;

	query_init(&query, identity->kind, kind, path, params);
	result = doctor_call(
		identity->provider,
		(struct call){ .op = CALL_FETCH, .token = identity->token, .query = &query });
	identity->uses_left -= result.uses_spent;
	return result;
}

void examine_by_reading(struct doctor *doctor, struct identity *identity, const struct query *query,
			struct examined *examined)
{
	const struct provider_hints *hints = &provider_type(query->provider)->hints;
	AUTO_RESULT struct result result =
		identity_fetch(identity, query->kind, query->path, query->params);
	const char *remedy = result.outcome == OUTCOME_DENIED ? hints->denied : hints->failed;

	if (result.outcome == OUTCOME_OK) {
		examined->value = json_incref(result.value);
		report_finding(&doctor->report, SEVERITY_OK, "%s: %s from %s", query->path,
			       query->kind == QUERY_READ ? "read" : "listed",
			       provider_name(query->provider));
	} else if (result.outcome == OUTCOME_MISSING) {
		examined->missing = xstrdup(result.error);
		examined->remedy = hints->create
					   ? xasprintf("correct the path, or create it with `%s`",
						       hints->create)
					   : xstrdup("correct the path, or create it");
	} else {
		report_finding(&doctor->report, SEVERITY_PROBLEM, "%s", result.error);
		report_remedy(&doctor->report, "%s", remedy ? remedy : "see the server's own log");
	}
}
