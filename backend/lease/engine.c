#include "backend/lease/core.h"

/* SplitMix64. It only spreads work over time: nothing secret depends on it. */
static uint64_t next_random(struct engine *engine)
{
	uint64_t mixed = engine->random += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
	return mixed ^ (mixed >> 31);
}

unsigned engine_jitter(struct engine *engine)
{
	return (unsigned)(next_random(engine) % (JITTER_MAX + 1));
}

uint64_t engine_serial(struct engine *engine)
{
	return ++engine->serial;
}

uint64_t engine_tick(struct engine *engine)
{
	return ++engine->tick;
}

void engine_emit(const struct engine *engine, const struct engine_event *event)
{
	if (engine->host.event)
		engine->host.event(event);
}

bool engine_set_text(char **slot, const char *text)
{
	if (streq(*slot, text))
		return false;
	free(*slot);
	*slot = xstrdup(text);
	return true;
}

struct engine *engine_new(const struct engine_host *host)
{
	struct engine *engine = NEW(struct engine);

	engine->host = *host;
	engine->host.instance = xstrdup(host->instance ? host->instance : "");
	engine->random = host->seed;
	engine->serial = next_random(engine) >> 12;
	TAILQ_INIT(&engine->storing);
	return engine;
}

void engine_free(struct engine *engine)
{
	AUTO_FREE void **logins = NULL;

	if (!engine)
		return;
	for (struct owner *owner = LIST_FIRST(&engine->owners), *next; owner; owner = next) {
		AUTO_FREE void **secrets = map_values(&owner->secrets);

		next = LIST_NEXT(owner, link);
		for (size_t i = 0; secrets[i]; i++)
			secret_free(secrets[i]);
		owner_free(owner);
	}
	logins = map_values(&engine->logins);
	for (size_t i = 0; logins[i]; i++)
		login_free(logins[i]);
	memo_free_all(engine);
	free((char *)engine->host.instance);
	free(engine);
}

void engine_records_settled(struct engine *engine, uint64_t ticket)
{
	struct secret *secret;

	while ((secret = TAILQ_FIRST(&engine->storing)) && secret->ticket <= ticket)
		fetch_stored(secret);
}

void engine_expect_records(struct engine *engine, bool expect)
{
	AUTO_FREE void **logins = engine->expecting_records ? map_values(&engine->logins) : NULL;

	engine->expecting_records = expect;
	for (size_t i = 0; logins && logins[i]; i++)
		login_wake(logins[i]);
}

void engine_quiesce(struct engine *engine)
{
	engine->quiet = true;
}

void engine_revoke_logins(struct engine *engine)
{
	AUTO_FREE void **logins = map_values(&engine->logins);

	for (size_t i = 0; logins[i]; i++)
		login_close(logins[i]);
}

bool engine_busy(const struct engine *engine)
{
	AUTO_FREE void **servers = map_values(&engine->servers);

	for (size_t i = 0; servers[i]; i++)
		if (((const struct server *)servers[i])->duties[DUTY_AWAITED])
			return true;
	return engine->minting > 0;
}

json_t *engine_servers_status(const struct engine *engine)
{
	AUTO_FREE void **servers = map_values(&engine->servers);
	json_t *list = json_array();

	for (size_t i = 0; servers[i]; i++) {
		const struct server *server = servers[i];

		if (server->provider || server->duties[DUTY_DUE] || server->duties[DUTY_AWAITED])
			json_array_append_new(list, server_status(server));
	}
	return list;
}
