/* Revocation: each lease by its id, then the tokens that leasefs obtained for one task alone. */
#include "backend/base/log.h"
#include "backend/lease/core.h"

/* In the queue it yields to leases that are about to end. */
#define REVOKE_WITHIN_MS (2 * SECOND)

bool revoke_lease_is_due(const struct lease *lease)
{
	const struct secret *secret = lease->secret;

	if (!lease->token || !lease->id || lease->revoke == REVOKE_NO)
		return false;
	/* Even "at once" lets the replacement have one try first. */
	if (lease == secret->current)
		return lease->revoke == REVOKE_NOW && !secret->asked;
	return lease->revoke == REVOKE_NOW || !lease_is_held(lease);
}

bool revoke_token_is_due(const struct token *token)
{
	size_t own_requests = token->request != NULL;

	return token_to_be_revoked(token) && LIST_EMPTY(&token->leases) &&
	       token->requests <= own_requests;
}

static enum duty duty_of(bool due, bool orphan, bool tried)
{
	return !due ? DUTY_NONE : orphan && tried ? DUTY_DUE : DUTY_AWAITED;
}

void revoke_count_lease(struct lease *lease)
{
	if (lease->token)
		server_set_duty(lease->token->login->server, &lease->duty,
				duty_of(revoke_lease_is_due(lease), lease->secret->owner->orphan,
					lease->tried));
}

void revoke_count_token(struct token *token)
{
	server_set_duty(token->login->server, &token->duty,
			duty_of(revoke_token_is_due(token), token->login->orphan, token->tried));
}

struct revocations engine_revocations(const struct engine *engine)
{
	struct revocations count = { .refused = engine->unrevoked };
	AUTO_FREE void **logins = map_values(&engine->logins);

	for (size_t i = 0; logins[i]; i++) {
		const struct token *token;
		const struct lease *lease;

		LIST_FOREACH(token, &((const struct login *)logins[i])->tokens, link) {
			bool awaited = token->duty == DUTY_AWAITED;

			LIST_FOREACH(lease, &token->leases, of_token) {
				count.leases += lease->duty == DUTY_AWAITED;
				awaited |= lease->duty == DUTY_AWAITED;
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

static bool is_transient(const struct reply *reply)
{
	return reply->outcome == OUTCOME_OUTAGE || reply->outcome == OUTCOME_TRANSIENT;
}

static bool is_gone(const struct reply *reply)
{
	return reply->outcome == OUTCOME_OK || reply->outcome == OUTCOME_GONE ||
	       reply->outcome == OUTCOME_MISSING || reply->outcome == OUTCOME_BAD_TOKEN;
}

static void give_up(struct login *login, size_t leases, const char *error)
{
	login->engine->unrevoked += leases;
	if (!login->warned_revoke)
		log_warn("leases that cannot be revoked are left to run out: %s", error);
	login->warned_revoke = true;
}

static void lease_refused(struct lease *lease, const struct reply *reply)
{
	struct secret *secret = lease->secret;

	if (token_to_be_revoked(lease->token) && !lease->outlives_token)
		lease->token->abandoned++;
	else
		give_up(lease->token->login, 1, reply->error);
	lease->revoke = REVOKE_NO;
	if (secret->owner->closed)
		lease_finish(lease);
	else
		secret_modified(secret);
}

static void lease_done(struct request *request, const struct reply *reply)
{
	struct lease *lease = request->context;
	struct token *token = lease->token;
	bool token_follows = lease->secret->owner->closed && token_to_be_revoked(token) &&
			     !lease->outlives_token;

	lease->request = NULL;
	lease->failures = lease->tried ? lease->failures + 1 : 1;
	lease->tried = true;
	request->server->engine->revoked += is_gone(reply) || !is_transient(reply);
	if (reply->outcome == OUTCOME_BAD_TOKEN)
		token_end(token);
	if (is_gone(reply))
		lease_finish(lease);
	else if (!is_transient(reply) || (token_follows && reply->outcome == OUTCOME_TRANSIENT))
		lease_refused(lease, reply);
	else
		lease->not_before = timer_now() +
				    server_retry_ms(request->server, lease->failures, NEVER, reply);
	lease_wake(lease);
}

static void lease_held(struct request *request, const char *error UNUSED)
{
	struct lease *lease = request->context;

	lease->tried = true;
	revoke_count_lease(lease);
}

static const struct request_ops lease_ops = { NULL, lease_held, lease_done };

/* A caching proxy may have given one lease twice. */
static bool has_twin_in_use(const struct lease *lease)
{
	const struct lease *other;

	LIST_FOREACH(other, &lease->token->leases, of_token)
		if (!revoke_lease_is_due(other) && streq(other->id, lease->id))
			return true;
	return false;
}

void revoke_lease(struct lease *lease)
{
	if (has_twin_in_use(lease)) {
		lease_finish(lease);
		return;
	}
	lease->request = request_for_lease(lease, CALL_REVOKE, &lease_ops);
	request_submit(lease->request, LANE_REVOKE, timer_now() + REVOKE_WITHIN_MS,
		       lease->tried ? lease->failures : 0);
}

static void token_done(struct request *request, const struct reply *reply)
{
	struct token *token = request->context;

	token->request = NULL;
	token->failures = token->tried ? token->failures + 1 : 1;
	token->tried = true;
	if (is_transient(reply)) {
		token->not_before = timer_now() +
				    server_retry_ms(request->server, token->failures, NEVER, reply);
		return;
	}
	request->server->engine->revoked++;
	if (!is_gone(reply) && token->abandoned)
		give_up(token->login, token->abandoned, reply->error);
	token_end(token);
}

static void token_held(struct request *request, const char *error UNUSED)
{
	struct token *token = request->context;

	token->tried = true;
	revoke_count_token(token);
}

static const struct request_ops token_ops = { NULL, token_held, token_done };

void revoke_token(struct token *token)
{
	token->request = request_new(token->login->server, CALL_TOKEN_REVOKE, &token_ops, token);
	request_describe(token->request, token->login->task, NULL);
	request_use_token(token->request, token);
	request_submit(token->request, LANE_REVOKE, timer_now() + REVOKE_WITHIN_MS,
		       token->tried ? token->failures : 0);
}
