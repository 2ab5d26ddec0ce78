#include "backend/lease/queue.h"

#define DEFAULT_BACKOFF_MS 250
#define DEFAULT_MAX_BACKOFF_MS (15 * SECOND)
#define LONGEST_RETRY_AFTER_MS (5 * MINUTE)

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
			server->kind = 0;
		server_tune(server, json);
		map_put_str(&engine->servers, identity, server);
	}
	return server_ref(server);
}

struct server *server_ref(struct server *server)
{
	server->refs++;
	return server;
}

void server_release(struct server *server)
{
	if (--server->refs)
		return;
	outage_stop(server);
	dispatch_stop(server);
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

json_t *server_status(const struct server *server)
{
	size_t revocations =
		server->revocations[REVOCATION_DUE] + server->revocations[REVOCATION_AWAITED];

	return json_pack(
		"{s:s, s:o, s:b, s:I, s:o, s:I, s:I}", "provider", provider_name(server->kind),
		"address", json_text(provider_address(server->json)), "up", !server->down,
		"down_for_ms", (json_int_t)(server->down ? timer_now() - server->outage_since : 0),
		"error", json_text(server->down ? server->error : NULL), "unseen_credentials",
		(json_int_t)server->unseen, "revocations_due", (json_int_t)revocations);
}

void server_count_revocation(struct server *server, enum revocation *counted, bool due,
			     bool optional)
{
	server->revocations[*counted] -= *counted != REVOCATION_NONE;
	*counted = !due ? REVOCATION_NONE : optional ? REVOCATION_DUE : REVOCATION_AWAITED;
	server->revocations[*counted] += due;
}

msec_t server_retry_ms(struct server *server, unsigned failures, msec_t end,
		       const struct reply *reply)
{
	msec_t pause = schedule_retry_ms(server->backoff, failures, end - timer_now(),
					 engine_jitter(server->engine));

	return msec_max(pause, reply ? msec_min(reply->retry_after_ms, LONGEST_RETRY_AFTER_MS) : 0);
}

void server_ask_time(struct server *server, msec_t step_ms,
		     void (*told_time)(struct server *server, msec_t server_wall_ms))
{
	/* A step back shortens nothing, but the server may have been set back too. */
	server->step_ms += msec_max(step_ms, 1);
	server->told_time = told_time;
	outage_probe_now(server);
}
