/* One fetched value: renewed while it is in use, and forgotten when it ends. */
#include "backend/base/log.h"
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

msec_t lease_end(const struct lease *lease)
{
	return lease->token ? msec_min(lease->term.end, lease->token->term.end) : lease->term.end;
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

static void renewal_failed(struct lease *lease, const struct reply *reply)
{
	struct secret *secret = lease->secret;
	msec_t now = timer_now(), end = lease_end(lease);

	lease->not_before =
		now + server_retry_ms(lease->token->login->server, ++lease->failures, end, reply);
	if (reply->outcome == OUTCOME_TRANSIENT) {
		if (!lease->error)
			log_warn("task %s: %s", secret->owner->task, reply->error);
		/*
		 * If its database is down, a fetch right now fails too and the lease may yet be
		 * saved. If only renewing is broken, this is the last chance to replace it in time.
		 */
		if (lease == secret->current && lease->failures > 2 &&
		    end - now < lease->term.ttl_ms / 3) {
			lease->rescue = true;
			secret->not_before = 0;
			secret_wake(secret);
		}
	}
	if (engine_set_text(&lease->error, reply->error))
		secret_changed(secret);
}

static void renew_done(struct request *request, const struct reply *reply)
{
	struct lease *lease = request->context;
	struct secret *secret = lease->secret;
	msec_t now = timer_now();

	lease->request = NULL;
	lease_wake(lease);
	switch (reply->outcome) {
	case OUTCOME_OK:
		term_extend(&lease->term, reply, request->sent_at, now,
			    engine_jitter(secret->owner->engine));
		break;
	case OUTCOME_OUTAGE:
	case OUTCOME_TRANSIENT:
		renewal_failed(lease, reply);
		return;
	case OUTCOME_BAD_TOKEN:
		token_end(lease->token);
		/* fall through */
	case OUTCOME_GONE:
	case OUTCOME_MISSING:
		log_warn("task %s: %s", secret->owner->task, reply->error);
		engine_set_text(&lease->error, reply->error);
		term_cut(&lease->term, now);
		return;
	default:
		term_finalise(&lease->term, now);
	}
	engine_set_text(&lease->error, NULL);
	lease->confirmed_tick = request->sent_tick;
	lease->rescue = false;
	lease->failures = 0;
	lease->not_before = 0;
	secret_modified(secret);
}

static void renew_held(struct request *request, const char *cause)
{
	struct lease *lease = request->context;
	AUTO_FREE char *error = secret_describe(lease->secret, cause);

	if (engine_set_text(&lease->error, error))
		secret_changed(lease->secret);
}

static const struct request_ops renew_ops = { NULL, renew_held, renew_done };

static void renew(struct lease *lease)
{
	struct secret *secret = lease->secret;
	struct request *request =
		request_new(lease->token->login->server, CALL_RENEW, &renew_ops, lease);

	request_describe(request, secret->owner->task, &secret->share->query, lease->id);
	request_use_token(request, lease->token);
	request->call.increment_ms = lease->term.ttl_ms;
	lease->request = request;
	request_submit(request, LANE_RENEW, lease->term.end, lease->failures);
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

/* If what minted it may have changed, a renewal tells whether it still stands. */
static msec_t renew_at(const struct lease *lease, bool old)
{
	if (!old && lease->confirmed_tick < lease->secret->share->change_tick)
		return 0;
	return term_renew_at(&lease->term);
}

/* Sends the call that is due, and returns when the next one is. */
static msec_t act(struct lease *lease, bool old)
{
	bool revoke = revoke_lease_is_due(lease), in_use = !old || lease_is_held(lease);
	msec_t due = revoke ? 0 : in_use ? renew_at(lease, old) : NEVER;

	if (lease->request && lease->request->call.op == CALL_RENEW &&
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
		renew(lease);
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
	next = msec_min(act(lease, old), lease_end(lease));
	if (lease->grace_until > timer_now())
		next = msec_min(next, lease->grace_until);
	timer_set(timer, next, step);
}
