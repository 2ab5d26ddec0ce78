/* After a cold start or a step of the wall clock, what is known of an end may be untrue. */
#include "backend/lease/core.h"

#define CONFIRM_EVERY_MS 5

void doubt_lease(struct lease *lease)
{
	struct engine *engine = lease->secret->owner->engine;

	if (!lease->token)
		return;
	if (lease->id) {
		engine->last_doubt = msec_max(engine->last_doubt + CONFIRM_EVERY_MS, timer_now());
		lease->doubt = DOUBT_CONFIRM;
		lease->doubt_at = engine->last_doubt;
	} else {
		lease->token->doubted = true;
		token_wake(lease->token);
	}
}

static bool is_of(const struct lease *lease, const struct server *server)
{
	const struct login *login =
		lease->token ? lease->token->login : lease->secret->share->login;

	return login && login->server == server;
}

static void visit_leases(struct server *server, void (*visit)(struct lease *, msec_t), msec_t told)
{
	struct owner *owner;

	LIST_FOREACH(owner, &server->engine->owners, link) {
		AUTO_FREE void **secrets = map_values(&owner->secrets);
		struct lease *lease;

		for (size_t i = 0; secrets[i]; i++)
			LIST_FOREACH(lease, &((struct secret *)secrets[i])->leases, of_secret)
				if (is_of(lease, server))
					visit(lease, told);
	}
}

static void suspect(struct lease *lease, msec_t told UNUSED)
{
	if (!lease->minted)
		secret_want(lease->secret);
	secret_changed(lease->secret);
}

void engine_clock_stepped(struct engine *engine, msec_t step_ms)
{
	AUTO_FREE void **servers = map_values(&engine->servers);

	for (size_t i = 0; servers[i]; i++) {
		struct server *server = servers[i];

		/* A step back shortens nothing, but the server may have been set back too. */
		server->step_ms += msec_max(step_ms, 1);
		visit_leases(server, suspect, 0);
		outage_probe_now(server);
	}
}

bool doubt_outweighs(const struct lease *lease)
{
	const struct login *login = lease->secret->share->login;

	return login && timer_now() + login->server->step_ms >= lease_end(lease);
}

static void settle(struct lease *lease, msec_t server_wall_ms)
{
	const struct login *login = lease->secret->share->login;

	if (!lease->minted || lease->ended)
		return;
	/* What has an id can be asked about, and need not be guessed at. */
	term_catch_up(&lease->term, server_wall_ms,
		      lease->id || !login ? 0 : login->server->step_ms, timer_now());
	doubt_lease(lease);
	lease_wake(lease);
	secret_modified(lease->secret);
}

void doubt_settle_step(struct server *server, msec_t server_wall_ms)
{
	AUTO_FREE void **logins = map_values(&server->engine->logins);

	visit_leases(server, settle, server_wall_ms);
	for (size_t i = 0; logins[i]; i++) {
		const struct login *login = logins[i];
		struct token *token;

		LIST_FOREACH(token, &login->tokens, link) {
			struct term term = token->term;

			if (login->server != server || token->ended)
				continue;
			term_catch_up(&term, server_wall_ms, 0, timer_now());
			token->doubted = true;
			token_set_term(token, term);
		}
	}
	server->step_ms = 0;
}
