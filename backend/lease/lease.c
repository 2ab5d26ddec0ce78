/* One fetched value: renewed while it is in use, and forgotten when it ends. */
#include "backend/lease/core.h"

static void step(struct timer *timer);

struct lease *lease_new(struct secret *secret, json_t *value, const char *id, struct token *token,
			struct term term)
{
	struct lease *lease = NEW(struct lease);

	lease->secret = secret;
	lease->serial = engine_serial(secret->owner->engine);
	lease->value = json_incref(value);
	lease->id = xstrdup(id);
	lease->term = term;
	lease->refs = 1;
	LIST_INSERT_HEAD(&secret->leases, lease, of_secret);
	if (token && (id || secret->share->query.kind == QUERY_TOKEN)) {
		lease->token = token;
		LIST_INSERT_HEAD(&token->leases, lease, of_token);
	}
	return lease;
}

struct lease *lease_ref(struct lease *lease)
{
	lease->refs++;
	return lease;
}

void lease_unref(struct lease *lease)
{
	if (!lease || --lease->refs)
		return;
	json_decref(lease->value);
	free(lease->id);
	free(lease->error);
	free(lease);
}

void lease_hold(struct lease *lease)
{
	if (!lease->holds++)
		lease_wake(lease);
}

void lease_unhold(struct lease *lease)
{
	if (--lease->holds)
		return;
	lease_wake(lease);
	if (lease->secret && !lease->secret->refs)
		secret_wake(lease->secret);
}

bool lease_is_held(const struct lease *lease)
{
	return lease->holds || (lease->grace_until && timer_now() < lease->grace_until);
}

const struct term *lease_bound(const struct lease *lease)
{
	return lease->token && !lease->outlives_token ? &lease->token->term : NULL;
}

msec_t lease_end(const struct lease *lease)
{
	const struct term *bound = lease_bound(lease);

	return bound ? msec_min(lease->term.end, bound->end) : lease->term.end;
}

struct lease_view lease_view(const struct lease *lease)
{
	return (struct lease_view){
		.serial = lease->serial,
		.value = lease->value,
		.id = lease->id,
		.end = lease_end(lease),
		.minted = lease->minted,
		.superseded = lease->superseded,
	};
}

void lease_wake(struct lease *lease)
{
	if (!lease->secret || !lease->minted)
		return;
	revoke_count_lease(lease);
	timer_set(&lease->timer, timer_now(), step);
}

static void leave_token(struct lease *lease)
{
	struct token *token = lease->token;

	if (!token)
		return;
	request_cancel(&lease->request);
	server_set_duty(token->login->server, &lease->duty, DUTY_NONE);
	lease->term.end = lease_end(lease);
	lease->token = NULL;
	LIST_REMOVE(lease, of_token);
	if (LIST_EMPTY(&token->leases))
		token_wake(token);
}

void lease_detach(struct lease *lease)
{
	if (lease->restored)
		map_remove(&lease->secret->owner->engine->restored_leases, &lease->serial,
			   sizeof(lease->serial));
	leave_token(lease);
	timer_cancel(&lease->timer);
	LIST_REMOVE(lease, of_secret);
	lease->secret = NULL;
	lease_unref(lease);
}

void lease_finish(struct lease *lease)
{
	leave_token(lease);
	term_cut(&lease->term, timer_now());
	lease->ended = true;
	lease_wake(lease);
	secret_modified(lease->secret);
	/* Any token will do for its successor now. */
	if (lease == lease->secret->current && !lease->secret->incoming)
		secret_unpark(lease->secret);
}

static void expire(struct lease *lease)
{
	const struct secret *secret = lease->secret;

	if (lease == secret->current || lease_is_held(lease))
		engine_emit(secret->owner->engine,
			    &(struct engine_event){
				    .what = "expire",
				    .task = secret->owner->task,
				    .provider = provider_name(secret->share->query.provider),
				    .path = secret->share->query.path,
				    .lease_id = lease->id,
				    .error = lease->error,
				    .outcome = OUTCOME_GONE,
			    });
	lease_finish(lease);
}

/* Sends the call that is due, and returns when the next one is. */
static msec_t act(struct lease *lease, bool old)
{
	bool revoke = revoke_lease_is_due(lease), in_use = !old || lease_is_held(lease);
	msec_t due = revoke ? 0 : in_use ? renew_due_at(lease, old) : NEVER;

	if (lease->request && lease->request->call.op != CALL_REVOKE &&
	    (revoke || (!in_use && !lease->request->sent_tick)))
		request_cancel(&lease->request);
	if (lease->request || !lease->token)
		return NEVER;
	if (!revoke || lease->tried)
		due = msec_max(due, lease->not_before);
	if (due > timer_now())
		return due;
	if (revoke)
		revoke_lease(lease);
	else
		renew_lease(lease);
	return NEVER;
}

static void step(struct timer *timer)
{
	struct lease *lease = container_of(timer, struct lease, timer);
	struct secret *secret = lease->secret;
	bool old = lease != secret->current && lease != secret->incoming;
	bool held = lease_is_held(lease);
	msec_t next;

	if (!lease->ended && timer_now() >= lease_end(lease))
		expire(lease);
	/* Without an id there is nothing to revoke, so it matters only while it is held. */
	if (old && (lease->ended || (!lease->id && !held))) {
		lease_detach(lease);
		secret_modified(secret);
		return;
	}
	if (lease->ended)
		return;
	if (old && held != lease->recorded_held) {
		secret->dirty = true;
		secret_wake(secret);
	}
	if (!old && lease->token && secret->share->login)
		share_watch(secret->share, lease->token);
	revoke_count_lease(lease);
	next = act(lease, old);
	next = msec_min(msec_min(next, renew_watch(lease)), lease_end(lease));
	if (lease->grace_until > timer_now())
		next = msec_min(next, lease->grace_until);
	timer_set(timer, next, step);
}
