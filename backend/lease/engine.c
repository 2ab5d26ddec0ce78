/* The top layer: what concerns every owner, login or server at once. */
#include "backend/lease/owner.h"
#include "backend/lease/stored.h"

struct engine *engine_new(const struct engine_host *host)
{
	struct engine *engine = NEW(struct engine);

	engine->host = *host;
	engine->host.instance = xstrdup(host->instance ? host->instance : "");
	engine_seed(engine);
	TAILQ_INIT(&engine->storing);
	return engine;
}

void engine_free(struct engine *engine)
{
	AUTO_FREE void **logins = NULL;

	if (!engine)
		return;
	for (struct owner *owner = LIST_FIRST(&engine->owners), *next; owner; owner = next) {
		next = LIST_NEXT(owner, link);
		owner_free(owner);
	}
	logins = map_values(&engine->logins);
	for (size_t i = 0; logins[i]; i++)
		login_free(logins[i]);
	login_states_free(engine);
	free((char *)engine->host.instance);
	free(engine);
}

bool engine_restore(struct engine *engine, const struct stored_record *record)
{
	if (json_get_int(record->json, "format", 0) != STORED_FORMAT)
		return false;
	if (login_state_is_record(record))
		return login_state_restore(engine, record);
	if (str_after(record->name, "login-"))
		return login_restore(engine, record);
	return owner_restore(engine, record);
}

void engine_resume(struct engine *engine)
{
	AUTO_FREE void **logins = map_values(&engine->logins);

	for (size_t i = 0; logins[i]; i++)
		if (((struct login *)logins[i])->restored)
			login_resume(logins[i]);
	login_states_forget_unused(engine);
	for (struct owner *owner = LIST_FIRST(&engine->owners), *next; owner; owner = next) {
		next = LIST_NEXT(owner, link);
		if (owner->restored)
			owner_resume(owner);
	}
}

void engine_expect_records(struct engine *engine, bool expect)
{
	AUTO_FREE void **logins = engine->expecting_records ? map_values(&engine->logins) : NULL;

	engine->expecting_records = expect;
	for (size_t i = 0; logins && logins[i]; i++)
		login_wake(logins[i]);
}

void engine_records_settled(struct engine *engine, uint64_t ticket)
{
	secrets_stored(engine, ticket);
}

static void each_lease(struct server *server, void (*tell)(struct lease *, msec_t), msec_t told)
{
	struct owner *owner;

	LIST_FOREACH(owner, &server->engine->owners, link) {
		AUTO_FREE void **secrets = map_values(&owner->secrets.by_key);
		struct lease *lease;

		for (size_t i = 0; secrets[i]; i++)
			LIST_FOREACH(lease, &((struct secret *)secrets[i])->leases.all, link)
				if (lease_is_of(lease, server))
					tell(lease, told);
	}
}

static void suspect(struct lease *lease, msec_t told UNUSED)
{
	secret_doubt(lease);
}

static void told_time(struct server *server, msec_t server_wall_ms)
{
	AUTO_FREE void **logins = map_values(&server->engine->logins);

	each_lease(server, lease_catch_up, server_wall_ms);
	for (size_t i = 0; logins[i]; i++)
		if (((struct login *)logins[i])->server == server)
			login_catch_up(logins[i], server_wall_ms);
}

void engine_clock_stepped(struct engine *engine, msec_t step_ms)
{
	AUTO_FREE void **servers = map_values(&engine->servers);

	for (size_t i = 0; servers[i]; i++) {
		each_lease(servers[i], suspect, 0);
		server_ask_time(servers[i], step_ms, told_time);
	}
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
		if (((const struct server *)servers[i])->revocations[REVOCATION_AWAITED])
			return true;
	return engine->minting > 0;
}

struct revocations engine_revocations(const struct engine *engine)
{
	struct revocations count = { .refused = engine->unrevoked };
	AUTO_FREE void **logins = map_values(&engine->logins);

	for (size_t i = 0; logins[i]; i++) {
		const struct token *token;
		const struct token_user *user;

		LIST_FOREACH(token, &((const struct login *)logins[i])->tokens, link) {
			bool awaited = token->revocation == REVOCATION_AWAITED;

			LIST_FOREACH(user, &token->leases, link) {
				const struct lease *lease =
					container_of(user, struct lease, of_token);

				count.leases += lease->revocation == REVOCATION_AWAITED;
				awaited |= lease->revocation == REVOCATION_AWAITED;
			}
			count.tokens += awaited && token_to_be_revoked(token);
		}
	}
	return count;
}

uint64_t engine_revocations_done(const struct engine *engine)
{
	return engine->revoked;
}

json_t *engine_servers_status(const struct engine *engine)
{
	AUTO_FREE void **servers = map_values(&engine->servers);
	json_t *list = json_array();

	for (size_t i = 0; servers[i]; i++) {
		const struct server *server = servers[i];

		if (server->provider || server->revocations[REVOCATION_DUE] ||
		    server->revocations[REVOCATION_AWAITED])
			json_array_append_new(list, server_status(server));
	}
	return list;
}
