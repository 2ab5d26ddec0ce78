/* After a cold start or a step of the wall clock, what is known of an end may be untrue. */
#include "backend/lease/lease.h"

#define CONFIRM_EVERY_MS 5

void lease_doubt(struct lease *lease)
{
	struct engine *engine = lease->set->owner->engine;

	if (!lease->token)
		return;
	if (lease->id) {
		engine->last_doubt = msec_max(engine->last_doubt + CONFIRM_EVERY_MS, timer_now());
		lease->doubt = DOUBT_CONFIRM;
		lease->doubt_at = engine->last_doubt;
	} else {
		token_doubt(lease->token);
	}
}

bool lease_is_of(const struct lease *lease, const struct server *server)
{
	const struct login *login = lease->token ? lease->token->login : lease_origin(lease).login;

	return login && login->server == server;
}

bool lease_may_have_ended(const struct lease *lease)
{
	const struct login *login = lease_origin(lease).login;

	return login && timer_now() + login->server->step_ms >= lease_end(lease);
}

void lease_catch_up(struct lease *lease, msec_t server_wall_ms)
{
	const struct login *login = lease_origin(lease).login;

	if (!lease->minted || lease->ended)
		return;
	/* What has an id can be asked about, and need not be guessed at. */
	term_catch_up(&lease->term, server_wall_ms,
		      lease->id || !login ? 0 : login->server->step_ms, timer_now());
	lease_doubt(lease);
	lease_wake(lease);
	lease_tell(lease, LEASE_MODIFIED);
}
