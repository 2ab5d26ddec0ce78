/* Getting a secret's next value. A secret has one fetch at a time: each may mint a credential. */
#include "backend/base/log.h"
#include "backend/lease/core.h"

/* The deadlines in the queue of fetches that have no lease to beat. */
#define FIRST_WITHIN_MS (10 * SECOND)
#define REREAD_WITHIN_MS MINUTE

msec_t fetch_needed_at(const struct secret *secret)
{
	const struct lease *lease = secret->current;
	struct margin margin = { secret->rotate_before_ms, secret->owner->kill_timeout_ms };

	if (!secret->refs || secret->owner->closed || !secret->share->login || secret->incoming)
		return NEVER;
	if (!lease || !lease->minted || lease->ended || lease->rescue || secret->replace)
		return 0;
	if (secret->repeat_ms && !lease->token && lease->term.end >= NEVER)
		return lease->term.start + secret->repeat_ms;
	return schedule_replace_at(&lease->term, lease_bound(lease), margin);
}

/* The lease that a fetch is to take over from before it ends, if that is why it is made. */
static const struct lease *predecessor(const struct secret *secret)
{
	const struct lease *lease = secret->current;

	if (!lease || secret->replace || lease_end(lease) >= NEVER)
		return NULL;
	return timer_now() < lease_end(lease) ? lease : NULL;
}

static enum secret_state verdict_of(enum outcome outcome, enum secret_state last)
{
	switch (outcome) {
	case OUTCOME_MISSING:
		return SECRET_MISSING;
	case OUTCOME_DENIED:
		return SECRET_DENIED;
	case OUTCOME_FAILED:
		return SECRET_FAILED;
	default:
		return last; /* an outage is not a change */
	}
}

static void note_error(struct secret *secret, enum outcome outcome, const char *error)
{
	enum secret_state verdict = verdict_of(outcome, secret->verdict);

	/* Of a secret without a value, the provider's last word says more than its silence. */
	if (outcome == OUTCOME_OUTAGE && !secret->current && secret->verdict != SECRET_PENDING &&
	    secret->error)
		return;
	if (outcome == OUTCOME_MISSING && secret->current)
		secret_set_withdrawn(secret, true);
	if (verdict != secret->verdict) {
		secret->verdict = verdict;
		secret_modified(secret);
	}
	if (engine_set_text(&secret->error, error))
		secret_changed(secret);
}

static void note_success(struct secret *secret)
{
	if (engine_set_text(&secret->error, NULL))
		secret_modified(secret);
	secret_set_withdrawn(secret, false);
	secret->verdict = SECRET_PENDING;
	secret->failures = 0;
	secret->replace = false;
}

static bool is_awaited(const struct secret *secret)
{
	return timer_now() < secret->owner->hurry_until &&
	       (!secret->current || secret->current->ended);
}

/* The attempt that was made at `at` has failed. */
static void fail(struct secret *secret, const struct reply *reply, msec_t at)
{
	const struct lease *lease = predecessor(secret);
	msec_t pause = server_retry_ms(secret->share->login->server, ++secret->failures,
				       lease ? lease_end(lease) : NEVER, reply);
	/* An outage is the server's to log, and a verdict the task's. */
	bool told_elsewhere = reply->outcome == OUTCOME_OUTAGE ||
			      reply->outcome == OUTCOME_MISSING || reply->outcome == OUTCOME_DENIED;

	if (!secret->error)
		log_at(told_elsewhere ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN, "task %s: %s",
		       secret->owner->task, reply->error);
	if (is_awaited(secret))
		pause = msec_min(pause, msec_max(HURRY_MS, reply->retry_after_ms));
	secret->not_before = at + pause;
	note_error(secret, reply->outcome, reply->error);
}

static void refuse(struct secret *secret, enum outcome outcome, const char *cause)
{
	AUTO_FREE char *error = secret_describe(secret, cause);

	fail(secret, &(struct reply){ .outcome = outcome, .error = error }, timer_now());
	secret_answer(secret, error);
	secret_wake(secret);
}

static void take_plain(struct secret *secret, json_t *value)
{
	const struct lease *last = secret->current;
	struct term endless = { .end = NEVER, .final = true };

	if (!last || last->minted || !share_same_data(last->value, value))
		secret_set_current(secret, lease_new(secret, value, NULL, NULL, endless));
	note_success(secret);
}

void fetch_take_shared(struct secret *secret)
{
	const struct share *share = secret->share;
	bool news = share->read_tick > secret->wanted_tick, watched = share_is_watched(share);
	bool recovered = secret->error && secret->current;
	msec_t next = NEVER;

	if (share->outcome == OUTCOME_OK) {
		take_plain(secret, share->value);
		if (!watched || share->change_ms)
			next = share->read_at +
			       schedule_refresh_ms(secret_poll_ms(secret), share->change_ms,
						   recovered, engine_jitter(secret->owner->engine));
	} else {
		fail(secret, &(struct reply){ .outcome = share->outcome, .error = share->error },
		     share->read_at);
		if (!watched || share->outcome != OUTCOME_MISSING)
			next = secret->not_before;
	}
	secret_wake(secret);
	if (!news) {
		secret->not_before = 0;
		return;
	}
	secret->not_before = next;
	secret->wanted_tick = share->read_tick;
	secret_answer(secret, share->error);
}

void fetch_store(struct secret *secret, struct lease *lease)
{
	struct engine *engine = secret->owner->engine;

	secret->incoming = lease;
	secret->replace = false;
	secret->ticket = record_save_secret(secret);
	secret_park(secret, &engine->storing);
	engine->host.records->sync(engine->host.records, secret->ticket);
}

void fetch_stored(struct secret *secret)
{
	struct lease *lease = secret->incoming;

	secret_unpark(secret);
	secret->incoming = NULL;
	secret->not_before = 0;
	secret_set_current(secret, lease);
	note_success(secret);
	secret_answer(secret, NULL);
	/* At once: a successor must not take a value that readers have seen for an incoming one. */
	record_save_secret(secret);
}

/* False if `lease` is of no use to the secret. It stays recorded, to be revoked with the task. */
static bool is_usable(struct secret *secret, const struct lease *lease)
{
	const struct lease *last = predecessor(secret);
	msec_t now = timer_now(), limit = term_limit(&lease->term);

	limit = msec_min(limit, term_limit(lease_bound(lease)));
	if (lease_end(lease) <= now) {
		refuse(secret, OUTCOME_TRANSIENT, "it had ended by the time it arrived");
		return false;
	}
	/* Its issuer's own end cuts a certificate short, or its token has just met its limit. */
	if (last && limit <= term_to_outlast(&last->term, lease_end(last))) {
		note_success(secret);
		if (limit == term_limit(&lease->term))
			secret->not_before = now + msec_max((lease_end(last) - now) / 2, SECOND);
		secret_answer(secret, NULL);
		return false;
	}
	return true;
}

static void take_minted(struct secret *secret, const struct request *request,
			const struct reply *reply, bool wanted)
{
	struct term term = term_begin(reply, request->sent_at, timer_now(),
				      engine_jitter(secret->owner->engine));
	struct lease *lease =
		lease_new(secret, reply->value, reply->lease_id, request->token, term);

	lease->minted = true;
	lease->outlives_token = reply->outlives_login;
	lease->took_ms = timer_now() - request->sent_at;
	lease->confirmed_tick = request->sent_tick;
	if (secret->owner->closed)
		lease->revoke = REVOKE_NOW;
	if (wanted)
		share_learn_minted(secret->share);
	if (wanted && is_usable(secret, lease))
		fetch_store(secret, lease);
	else
		record_save_secret(secret);
	lease_wake(lease);
}

/* As a lease without an end of its own, it is renewed and replaced along with the token. */
static void take_token(struct secret *secret, struct token *token)
{
	AUTO_JSON json_t *value = json_pack("{s:{s:o}}", "data", "token", json_text(token->text));
	struct term term = {
		.start = timer_now(), .end = NEVER, .ttl_ms = token->term.ttl_ms, .final = true
	};
	struct lease *lease = lease_new(secret, value, NULL, token, term);

	lease->minted = true;
	if (is_usable(secret, lease))
		fetch_store(secret, lease);
	lease_wake(lease);
	secret_wake(secret);
}

static void take_failure(struct secret *secret, const struct request *request,
			 const struct reply *reply)
{
	/* Tokens end: only if the next one is refused too is it worth a word. */
	if (reply->outcome == OUTCOME_BAD_TOKEN && !secret->failures) {
		secret->failures++;
		return;
	}
	fail(secret, reply, timer_now());
	if (request->sent_tick < secret->wanted_tick) {
		secret->not_before = 0;
		return;
	}
	secret->wanted_tick = request->sent_tick;
	secret_answer(secret, reply->error);
}

static void fetch_done(struct request *request, const struct reply *reply)
{
	struct secret *secret = request->context;
	struct login *login = request->token->login;
	bool wanted = login == secret->share->login && !secret->owner->closed;
	bool minted =
		reply->outcome == OUTCOME_OK &&
		(reply->lease_id || reply->expires_in_ms > 0 || request->query.kind == QUERY_WRITE);

	secret->request = NULL;
	share_end_read(secret);
	secret_wake(secret);
	if (reply->outcome == OUTCOME_BAD_TOKEN)
		login_reject(login, request->token);
	if (wanted && reply->reason == REASON_POLICY &&
	    login_outdate(login, request->token, secret->urged_at)) {
		if (login->outdated)
			secret_park(secret, &login->waiters);
		return;
	}
	if (minted)
		take_minted(secret, request, reply, wanted);
	else if (wanted && share_learn(secret->share, request, reply))
		share_adopt(secret);
	else if (wanted)
		take_failure(secret, request, reply);
}

static void wait_for_login(struct secret *secret, struct login *login)
{
	secret_park(secret, &login->waiters);
	if (is_awaited(secret))
		login_hurry(login, secret->owner->hurry_until);
	login_wake(login);
	if (!login->error)
		return;
	/* Whatever a login lacks, that does not show the secret to be missing. */
	note_error(secret,
		   login->outcome == OUTCOME_MISSING || login->outcome == OUTCOME_BAD_TOKEN
			   ? OUTCOME_DENIED
			   : login->outcome,
		   login->error);
	secret_answer(secret, login->error);
}

/* Much can happen in the queue, so only now is it decided whether to send, and with which token. */
static bool fetch_prepare(struct request *request)
{
	struct secret *secret = request->context;
	struct share *share = secret->share;
	const struct lease *last = predecessor(secret);
	struct token *token;

	secret->request = NULL;
	if (msec_max(fetch_needed_at(secret), secret->not_before) > timer_now()) {
		secret_wake(secret);
		return false;
	}
	if (share_adopt(secret))
		return false;
	if (share->reader) {
		secret_park(secret, &share->waiters);
		return false;
	}
	token = login_token(share->login, last && lease_bound(last)
						  ? term_to_outlast(&last->term, lease_end(last))
						  : timer_now());
	if (!token) {
		wait_for_login(secret, share->login);
		return false;
	}
	if (share->query.kind == QUERY_TOKEN) {
		if (str_after(token->text, PROVIDER_STAND_IN))
			refuse(secret, OUTCOME_DENIED,
			       "a proxy keeps its token to itself: add an auth block");
		else
			take_token(secret, token);
		return false;
	}
	secret->request = request;
	request->may_mint = !share->plain;
	if (secret->current) {
		request->replaces = secret->current->minted;
		secret->current->rescue = false;
	}
	request_use_token(request, token);
	share_begin_read(secret, token);
	return true;
}

static void fetch_held(struct request *request, const char *cause)
{
	struct secret *secret = request->context;
	AUTO_FREE char *error = secret_describe(secret, cause);

	note_error(secret, OUTCOME_OUTAGE, error);
	secret_answer(secret, error);
}

static const struct request_ops fetch_ops = { fetch_prepare, fetch_held, fetch_done };

static msec_t deadline_of(const struct secret *secret)
{
	const struct lease *lease = secret->current;

	if (secret->asked)
		return timer_now();
	if (!lease)
		return timer_now() + FIRST_WITHIN_MS;
	return lease_end(lease) < NEVER ? lease_end(lease) : timer_now() + REREAD_WITHIN_MS;
}

void fetch_start(struct secret *secret)
{
	struct share *share = secret->share;

	/* What others heard before a lease came due is too old to decide its replacement. */
	if (secret->current && secret->current->minted && !secret->failures)
		secret->wanted_tick = engine_tick(secret->owner->engine);
	if (share_adopt(secret))
		return;
	secret_begin_fetching(secret);
	secret->request = request_new(share->login->server, CALL_FETCH, &fetch_ops, secret);
	request_describe(secret->request, secret->owner->task, &share->query);
	secret->request->urgent = secret->asked;
	request_submit(secret->request, share->plain ? LANE_READ : LANE_MINT, deadline_of(secret),
		       secret->asked ? 0 : secret->failures);
}

void fetch_stop(struct secret *secret)
{
	if (!secret->incoming)
		secret_unpark(secret);
	if (secret->request && secret->request->sent_tick && secret->request->may_mint)
		return;
	request_cancel(&secret->request);
	share_end_read(secret);
}
