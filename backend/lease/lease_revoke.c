/* Revoking a lease by its id. A token that is to be revoked follows its last lease. */
#include "backend/lease/lease.h"

bool lease_revocation_is_due(const struct lease *lease)
{
	if (!lease->token || !lease->id || lease->revoke == REVOKE_NO)
		return false;
	/* Even "at once" lets the replacement have one try first. */
	if (lease == lease->set->current)
		return lease->revoke == REVOKE_NOW && !lease_origin(lease).asked;
	return lease->revoke == REVOKE_NOW || !lease_is_held(lease);
}

void lease_count_revocation(struct lease *lease)
{
	if (lease->token)
		server_count_revocation(lease->token->login->server, &lease->revocation,
					lease_revocation_is_due(lease),
					lease->set->owner->unclaimed && lease->tried);
}

void leases_revoke(struct leases *leases, enum revoke when)
{
	struct lease *lease;

	LIST_FOREACH(lease, &leases->all, link) {
		if (lease != leases->incoming && lease->revoke < when)
			lease->revoke = when;
		lease_wake(lease);
	}
}

static void refused(struct lease *lease, const struct reply *reply)
{
	token_abandon_lease(lease->token, lease->outlives_token, reply->error);
	lease->revoke = REVOKE_NO;
	if (lease->set->owner->closed)
		lease_finish(lease);
	else
		lease_tell(lease, LEASE_MODIFIED);
}

static void done(struct request *request, const struct reply *reply)
{
	struct lease *lease = request->context;
	struct token *token = lease->token;
	bool token_follows =
		lease->set->owner->closed && token_to_be_revoked(token) && !lease->outlives_token;

	lease->request = NULL;
	lease->failures = lease->tried ? lease->failures + 1 : 1;
	lease->tried = true;
	if (reply->outcome == OUTCOME_BAD_TOKEN)
		token_end(token);
	if (reply_is_gone(reply))
		lease_finish(lease);
	else if (!reply_is_transient(reply) ||
		 (token_follows && reply->outcome == OUTCOME_TRANSIENT))
		refused(lease, reply);
	else
		lease->not_before = timer_now() +
				    server_retry_ms(request->server, lease->failures, NEVER, reply);
	lease_wake(lease);
}

static void outage(struct request *request, const char *error UNUSED)
{
	struct lease *lease = request->context;

	lease->tried = true;
	lease_count_revocation(lease);
}

static const struct request_ops ops = { .outage = outage, .done = done };

/* A caching proxy may have given one lease twice. */
static bool has_twin_in_use(const struct lease *lease)
{
	const struct token_user *user;

	LIST_FOREACH(user, &lease->token->leases, link) {
		const struct lease *other = container_of(user, struct lease, of_token);

		if (!lease_revocation_is_due(other) && streq(other->id, lease->id))
			return true;
	}
	return false;
}

void lease_revoke(struct lease *lease)
{
	if (lease->token->has_twins && has_twin_in_use(lease)) {
		lease_finish(lease);
		return;
	}
	lease_begin_request(lease, CALL_REVOKE, &ops);
	request_submit(lease->request, REQUEST_REVOKE, timer_now() + REVOKE_WITHIN_MS,
		       lease->tried ? lease->failures : 0);
}
