/* Renewing a lease, and asking whether it still stands. */
#include "backend/base/log.h"
#include "backend/lease/core.h"

static void rescue(struct lease *lease)
{
	lease->rescue = true;
	lease->secret->not_before = 0;
	secret_wake(lease->secret);
}

static void failed(struct lease *lease, const struct reply *reply)
{
	struct secret *secret = lease->secret;
	struct server *server = lease->token->login->server;
	msec_t now = timer_now(), end = lease_end(lease);

	lease->not_before = now + server_retry_ms(server, ++lease->failures, end, reply);
	if (reply->outcome == OUTCOME_TRANSIENT && !lease->error)
		log_warn("task %s: %s", secret->owner->task, reply->error);
	/*
	 * If its database is down, a fetch right now fails too and the lease may yet be saved. If
	 * only renewing is broken, this is the last chance to replace it in time.
	 */
	if (!server->down && lease == secret->current && lease->failures > 2 &&
	    end - now < lease->term.ttl_ms / 3)
		rescue(lease);
	if (engine_set_text(&lease->error, reply->error))
		secret_changed(secret);
}

static void take_answer(struct lease *lease, const struct request *request,
			const struct reply *reply)
{
	bool ok = reply->outcome == OUTCOME_OK;
	msec_t now = timer_now();

	lease->doubt = DOUBT_NONE;
	lease->took_ms = now - request->sent_at;
	if (request->call.op == CALL_CONFIRM) {
		if (ok && reply->ttl_ms > 0)
			term_shorten(&lease->term, reply->ttl_ms, now);
		if (!ok && !lease->term.final)
			lease->doubt = DOUBT_RENEW;
		return;
	}
	if (ok)
		term_extend(&lease->term, reply, request->sent_at, now,
			    engine_jitter(lease->secret->owner->engine));
	else
		term_finalise(&lease->term, now);
	lease->confirmed_tick =
		request->sent_tick ? request->sent_tick : engine_tick(lease->secret->owner->engine);
}

static void done(struct request *request, const struct reply *reply)
{
	struct lease *lease = request->context;
	struct secret *secret = lease->secret;

	lease->request = NULL;
	lease_wake(lease);
	switch (reply->outcome) {
	case OUTCOME_OUTAGE:
	case OUTCOME_TRANSIENT:
		failed(lease, reply);
		return;
	case OUTCOME_BAD_TOKEN:
		token_end(lease->token);
		/* fall through */
	case OUTCOME_GONE:
	case OUTCOME_MISSING:
		log_warn("task %s: %s", secret->owner->task, reply->error);
		engine_set_text(&lease->error, reply->error);
		term_cut(&lease->term, timer_now());
		return;
	default:
		take_answer(lease, request, reply);
	}
	engine_set_text(&lease->error, NULL);
	lease->rescue = false;
	lease->failures = 0;
	lease->not_before = 0;
	secret_modified(secret);
}

static void held(struct request *request, const char *cause)
{
	struct lease *lease = request->context;
	AUTO_FREE char *error = secret_describe(lease->secret, cause);

	if (engine_set_text(&lease->error, error))
		secret_changed(lease->secret);
}

static const struct request_ops ops = { NULL, held, done };

msec_t renew_due_at(const struct lease *lease, bool old)
{
	/* If what minted it may have changed, a renewal tells whether it still stands. */
	if (!old && lease->confirmed_tick < lease->secret->share->change_tick)
		return 0;
	return msec_min(term_renew_at(&lease->term), lease->doubt ? lease->doubt_at : NEVER);
}

void renew_lease(struct lease *lease)
{
	bool confirm = lease->doubt == DOUBT_CONFIRM && timer_now() < term_renew_at(&lease->term);

	lease->request = request_for_lease(lease, confirm ? CALL_CONFIRM : CALL_RENEW, &ops);
	lease->overdue = false;
	lease->request->call.increment_ms = lease->term.ttl_ms;
	request_submit(lease->request, LANE_RENEW, lease->term.end, lease->failures);
}

/* A server that is slow, or may be down, would answer a fetch no sooner. */
msec_t renew_watch(struct lease *lease)
{
	const struct request *request = lease->request;
	msec_t at = lease->term.end - lease->term.ttl_ms / 4;

	if (!request || request->call.op != CALL_RENEW || request->server->down || lease->overdue ||
	    lease != lease->secret->current)
		return NEVER;
	at = msec_max(at, msec_max(request->submitted_at, request->sent_at) +
				  msec_max(LATE_MS, 2 * lease->took_ms));
	if (at > timer_now())
		return at;
	if (request->server->probing || !dispatch_is_stuck(request))
		return timer_now() + LATE_MS / 2;
	lease->overdue = true;
	rescue(lease);
	return NEVER;
}
