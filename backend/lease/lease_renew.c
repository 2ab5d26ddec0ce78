/* Renewing a lease, and asking whether it still stands. */
#include "backend/base/log.h"
#include "backend/lease/lease.h"

static void put_at_risk(struct lease *lease)
{
	lease->at_risk = true;
	lease_tell(lease, LEASE_AT_RISK);
}

void lease_clear_risk(struct lease *lease)
{
	lease->at_risk = false;
}

static void failed(struct lease *lease, const struct reply *reply)
{
	struct leases *set = lease->set;
	struct server *server = lease->token->login->server;
	msec_t now = timer_now(), end = lease_end(lease);

	lease->not_before = now + server_retry_ms(server, ++lease->failures, end, reply);
	if (reply->outcome == OUTCOME_TRANSIENT && !lease->error)
		log_warn("task %s: %s", set->owner->task, reply->error);
	/*
	 * If its database is down, a fetch right now fails too and the lease may yet be saved. If
	 * only renewing is broken, this is the last chance to replace it in time.
	 */
	if (!server->down && lease == set->current && lease->failures > 2 &&
	    end - now < lease->term.ttl_ms / 3)
		put_at_risk(lease);
	if (engine_set_text(&lease->error, reply->error))
		lease_tell(lease, LEASE_CHANGED);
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
			    engine_jitter(lease->set->owner->engine));
	else
		term_finalise(&lease->term, now);
	lease->confirmed_tick =
		request->sent_tick ? request->sent_tick : engine_tick(lease->set->owner->engine);
}

static void done(struct request *request, const struct reply *reply)
{
	struct lease *lease = request->context;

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
		log_warn("task %s: %s", lease->set->owner->task, reply->error);
		engine_set_text(&lease->error, reply->error);
		term_cut(&lease->term, timer_now());
		return;
	default:
		take_answer(lease, request, reply);
	}
	engine_set_text(&lease->error, NULL);
	lease->at_risk = false;
	lease->failures = 0;
	lease->not_before = 0;
	lease_tell(lease, LEASE_MODIFIED);
}

static void outage(struct request *request, const char *cause)
{
	struct lease *lease = request->context;
	AUTO_FREE char *error = engine_describe(&request->query, cause);

	if (engine_set_text(&lease->error, error))
		lease_tell(lease, LEASE_CHANGED);
}

static msec_t slack(const struct request *request)
{
	const struct lease *lease = request->context;

	if (lease->doubt || !lease_renew_at(lease, false))
		return 0;
	return msec_min(term_renew_by(&lease->term), term_renew_by(&lease->token->term)) -
	       timer_now();
}

static const struct request_ops ops = { NULL, outage, done, slack };

msec_t lease_renew_at(const struct lease *lease, bool old)
{
	/* If what minted it may have changed, a renewal tells whether it still stands. */
	if (!old && lease->confirmed_tick < lease_origin(lease).change_tick)
		return 0;
	return msec_min(term_renew_at(&lease->term), lease->doubt ? lease->doubt_at : NEVER);
}

void lease_renew(struct lease *lease)
{
	bool confirm = lease->doubt == DOUBT_CONFIRM && timer_now() < term_renew_at(&lease->term);

	lease_begin_request(lease, confirm ? CALL_CONFIRM : CALL_RENEW, &ops);
	lease->overdue = false;
	lease->request->call.increment_ms = lease->term.ttl_ms;
	request_submit(lease->request, REQUEST_RENEW, lease->term.end, lease->failures);
}

/* A server that is slow, or may be down, would answer a fetch no sooner. */
msec_t lease_watch_renewal(struct lease *lease)
{
	const struct request *request = lease->request;
	msec_t at = term_renew_by(&lease->term);

	if (!request || request->call.op != CALL_RENEW || request->server->down || lease->overdue ||
	    lease != lease->set->current)
		return NEVER;
	at = msec_max(at, msec_max(request->submitted_at, request->sent_at) +
				  msec_max(LATE_MS, 2 * lease->took_ms));
	if (at > timer_now())
		return at;
	if (request->server->probing || !request_is_stuck(request))
		return timer_now() + LATE_MS / 2;
	lease->overdue = true;
	put_at_risk(lease);
	return NEVER;
}
