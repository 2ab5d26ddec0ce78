/*
 * provider-call SERVER CALL...: drives a provider without the lease engine, and prints each reply
 * as a line of JSON. SERVER is as in provider.h. A CALL is an object with "op" and any of "auth",
 * "login_state", "token", "lease_id", "value", "path", "kind" and "params". "times" sends that
 * many, side by side as far as the engine would.
 */
#include "backend/base/loop.h"
#include "backend/provider/table.h"

#include <stdio.h>
#include <string.h>

#define MOST_OPEN 64

static const char *const ops[] = { "login", "token-renew", "token-revoke", "fetch",
				   "renew", "revoke",      "probe",        "confirm" };
static const char *const outcomes[] = { "ok",      "outage", "transient", "gone",  "final",
					"missing", "denied", "bad-token", "failed" };
static const char *const reasons[REASONS] = {
	[REASON_NONE] = "none",
	[REASON_THROTTLED] = "throttled",
	[REASON_OTHER_HOST] = "other-host",
};
static size_t unanswered;

static void print_reply(struct call *call UNUSED, const struct reply *reply)
{
	AUTO_BUF struct buf line = { 0 };
	AUTO_JSON json_t *json = json_pack(
		"{s:s, s:o, s:I, s:b, s:I, s:b, s:b, s:O*, s:s*, s:s*, s:I, s:I, s:s*, s:O*}",
		"outcome", outcomes[reply->outcome], "error", json_text(reply->error),
		"retry_after_ms", (json_int_t)reply->retry_after_ms, "maybe_minted",
		reply->maybe_minted, "ttl_ms", (json_int_t)reply->ttl_ms, "renewable",
		reply->renewable, "capped", reply->capped, "value", reply->value, "lease_id",
		reply->lease_id, "path", reply->canonical_path, "expires_in_ms",
		(json_int_t)reply->expires_in_ms, "refresh_in_ms", (json_int_t)reply->refresh_in_ms,
		"token", reply->token, "login_state", reply->login_state);

	json_object_update_new(
		json,
		json_pack("{s:s, s:I, s:I, s:I, s:b}", "reason",
			  reasons[reply->reason] ? reasons[reply->reason] : "another", "uses_spent",
			  (json_int_t)reply->uses_spent, "uses_left", (json_int_t)reply->uses_left,
			  "server_wall_ms", (json_int_t)reply->server_wall_ms, "outlives_login",
			  reply->outlives_login));
	json_write(&line, json);
	puts(buf_str(&line));
	fflush(stdout);
	unanswered--;
}

static json_t *parse(const char *text)
{
	struct err err;
	json_t *json = json_parse(text, strlen(text), &err);

	if (!json) {
		fprintf(stderr, "provider-call: %s\n", err.text);
		exit(2);
	}
	return json;
}

static void make_calls(struct provider *provider, const json_t *server, json_t *json)
{
	size_t times = (size_t)json_get_int(json, "times", 1);
	AUTO_FREE struct call *calls = xcalloc(times, sizeof(*calls));
	AUTO_QUERY struct query query = { 0 };
	unsigned most_calls;
	struct call call = {
		.auth = json_object_get(json, "auth"),
		.login_state = json_object_get(json, "login_state"),
		.token = json_get_str(json, "token"),
		.lease_id = json_get_str(json, "lease_id"),
		.value = json_object_get(json, "value"),
		.done = print_reply,
	};

	while (call.op < CALL_CONFIRM && !streq(json_get_str(json, "op"), ops[call.op]))
		call.op++;
	json_object_set(json, "provider", json_object_get(server, "provider"));
	if (!json_object_get(json, "kind"))
		json_object_set_new(json, "kind", json_string("read"));
	call.query = query_from_json(&query, json) ? &query : NULL;
	most_calls = provider_type(query.provider)->most_calls;
	for (size_t i = 0; i < times; i++) {
		while (unanswered >= (most_calls ? most_calls : MOST_OPEN))
			loop_turn();
		unanswered++;
		calls[i] = call;
		provider->ops->send(provider, &calls[i]);
	}
	while (unanswered)
		loop_turn();
}

int main(int argc, char **argv)
{
	AUTO_JSON json_t *server = parse(argc > 1 ? argv[1] : "");
	struct provider *provider;
	struct err err;

	if (loop_init(&err) < 0)
		return 1;
	if (getenv("LEASEFS_STATE_DIR"))
		provider_share_state_dir(getenv("LEASEFS_STATE_DIR"));
	provider = provider_open(server);
	for (int i = 2; i < argc; i++) {
		AUTO_JSON json_t *call = parse(argv[i]);

		make_calls(provider, server, call);
	}
	provider->ops->close(provider);
	return 0;
}
