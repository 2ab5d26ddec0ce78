/* Getting a secret's next value. A secret has one fetch at a time: each may mint a credential. */
#include "backend/base/log.h"
#include "backend/lease/secret.h"

/* The deadlines in the queue of fetches that have no lease to beat. */
#define FIRST_WITHIN_MS (10 * SECOND)
#define REREAD_WITHIN_MS MINUTE

msec_t fetch_needed_at(const struct secret *secret)
{
	const struct lease *lease = secret->leases.current;
	struct margin margin = { secret->rotate_before_ms, secret->owner->kill_timeout_ms };

	if (!secret->refs || secret->owner->closed || !secret->share->login ||
	    secret->leases.incoming)
		return NEVER;
	if (!lease || !lease->minted || lease->ended || lease->at_risk || secret->replace)
		return 0;
	if (secret->repeat_ms && !lease->token && lease->term.end >= NEVER)
		return lease->term.start + secret->repeat_ms;
	return schedule_replace_at(&lease->term, lease_bound(lease), margin);
}

/* The lease that a fetch is to take over from before it ends, if that is why it is made. */
static const struct lease *predecessor(const struct secret *secret)
{
	const struct lease *lease = secret->leases.current;

	if (!lease || secret->replace || lease_end(lease) >= NEVER)
		return NULL;
	return timer_now() < lease_end(lease) ? lease : NULL;
}

static enum secret_state state_after(enum outcome outcome, enum secret_state last)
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

/* A sandbox must not learn what the host's store has. */
static const char *hint_for(const struct secret *secret)
{
	const struct login *login = secret->share->login;

	if (secret->leases.current || !login || json_get_bool(login->server->json, "sandboxed"))
		return "";
	return provider_store_hint(&secret->share->query);
}

static void note_error(struct secret *secret, enum outcome outcome, const char *cause)
{
	enum secret_state state = state_after(outcome, secret->empty_state);
	AUTO_FREE char *error = cause ? xasprintf("%s%s", cause, hint_for(secret)) : NULL;

	/* Of a secret without a value, the provider's last word says more than its silence. */
	if (outcome == OUTCOME_OUTAGE && !secret->leases.current &&
	    secret->empty_state != SECRET_PENDING && secret->error)
		return;
	if (outcome == OUTCOME_MISSING && secret->leases.current)
		secret_set_withdrawn(secret, true);
	if (state != secret->empty_state) {
		secret->empty_state = state;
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
	secret->empty_state = SECRET_PENDING;
	secret->failures = 0;
	secret->replace = false;
}

static bool is_awaited(const struct secret *secret)
{
	return timer_now() < secret->owner->hurry_until &&
	       (!secret->leases.current || secret->leases.current->ended);
}

/* The attempt that was made at `at` has failed. */
static void fail(struct secret *secret, const struct reply *reply, msec_t at)
{
	const struct lease *lease = predecessor(secret);
	msec_t pause = server_retry_ms(secret->share->login->server, ++secret->failures,
				       lease ? lease_end(lease) : NEVER, reply);
	/* An outage is the server's to log, and a refusal the task's. */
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
	AUTO_FREE char *error = engine_describe(&secret->share->query, cause);

	fail(secret, &(struct reply){ .outcome = outcome, .error = error }, timer_now());
	secret_answer(secret, error);
	secret_wake(secret);
}

static void take_plain(struct secret *secret, const struct share *share)
{
	const struct lease *last = secret->leases.current;

	if (!last || last->minted || !share_same_data(last->value, share->value))
		secret_set_current(secret,
				   lease_new_plain(&secret->leases, share->value, share->blob));
	note_success(secret);
}

static void take_last_answer(struct secret *secret)
{
	const struct share *share = secret->share;
	bool news = share->read_tick > secret->wanted_tick, watched = share_is_watched(share);
	bool recovered = secret->error && secret->leases.current;
	msec_t next = NEVER;

	if (share->outcome == OUTCOME_OK) {
		take_plain(secret, share);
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

/* False if the share's last answer is no news to the secret. */
static bool take_if_news(struct secret *secret)
{
	if (secret->share->read_tick <= secret->wanted_tick)
		return false;
	take_last_answer(secret);
	return true;
}

/* Everybody gets a new value at once, so that one change makes one generation. */
static void spread(struct share *share)
{
	struct secret *secret;

	LIST_FOREACH(secret, &share->members, member) {
		if (!secret->refs || secret->leases.incoming)
			continue;
		if (secret->leases.current ? !secret->leases.current->minted
					   : secret->wanted_tick < share->read_tick)
			take_last_answer(secret);
	}
}

static void take_shared(struct secret *secret, const struct request *request,
			const struct reply *reply)
{
	struct share *share = secret->share, *other;
	bool ok = reply->outcome == OUTCOME_OK;

	/* Of two reads that crossed, the one sent later stands. */
	if (request->sent_tick >= share->read_tick) {
		if (ok)
			share_set_canonical(share, reply->canonical_path);
		if (share_learn(share, request, reply))
			spread(share);
		other = ok ? share_other_spelling(share) : NULL;
		if (other && other->plain && other->read_tick < request->sent_tick &&
		    share_learn(other, request, reply))
			spread(other);
	}
	take_if_news(secret);
}

void fetch_store(struct secret *secret, struct lease *lease)
{
	struct engine *engine = secret->owner->engine;

	leases_set_incoming(&secret->leases, lease);
	secret->replace = false;
	secret->ticket = secret_save(secret);
	waiter_join(&secret->waiter, &engine->storing);
	engine->host.records->sync(engine->host.records, secret->ticket);
}

static void take_stored(struct secret *secret)
{
	struct lease *lease = leases_set_incoming(&secret->leases, NULL);

	waiter_leave(&secret->waiter);
	secret->not_before = 0;
	secret_set_current(secret, lease);
	note_success(secret);
	secret_answer(secret, NULL);
	/* At once: a successor must not take a value that readers have seen for an incoming one. */
	secret_save(secret);
}

void secrets_stored(struct engine *engine, uint64_t ticket)
{
	struct waiter *first;

	while ((first = TAILQ_FIRST(&engine->storing))) {
		struct secret *secret = container_of(first, struct secret, waiter);

		if (secret->ticket > ticket)
			break;
		take_stored(secret);
	}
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
	struct lease *lease = lease_new_minted(&secret->leases, request, reply);

	if (wanted)
		share_learn_minted(secret->share);
	if (wanted && is_usable(secret, lease))
		fetch_store(secret, lease);
	else
		secret_save(secret);
	lease_wake(lease);
}

static void take_token(struct secret *secret, struct token *token)
{
	struct lease *lease = lease_new_token(&secret->leases, token);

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
			login_await(login, &secret->waiter);
		return;
	}
	if (minted)
		take_minted(secret, request, reply, wanted);
	else if (wanted && share_accepts(secret->share, reply))
		take_shared(secret, request, reply);
	else if (wanted)
		take_failure(secret, request, reply);
}

static void wait_for_login(struct secret *secret, struct login *login)
{
	login_await(login, &secret->waiter);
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
	if (take_if_news(secret))
		return false;
	if (share->reader) {
		waiter_join(&secret->waiter, &share->waiters);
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
	if (secret->leases.current) {
		request->replaces = secret->leases.current->minted;
		lease_clear_risk(secret->leases.current);
	}
	token_use(token, request);
	share_begin_read(secret, token);
	return true;
}

static void fetch_outage(struct request *request, const char *cause)
{
	struct secret *secret = request->context;
	AUTO_FREE char *error = engine_describe(&secret->share->query, cause);

	note_error(secret, OUTCOME_OUTAGE, error);
	secret_answer(secret, error);
}

/* Only a poll can wait: one that nobody asked for, of a value that is not known to change. */
static msec_t fetch_slack(const struct request *request)
{
	const struct secret *secret = request->context;
	const struct lease *lease = secret->leases.current;

	if (!lease || lease->minted || secret->asked || secret->share->rotates ||
	    secret->share->change_ms || share_is_watched(secret->share))
		return 0;
	return secret_poll_ms(secret);
}

static const struct request_ops fetch_ops = { fetch_prepare, fetch_outage, fetch_done,
					      fetch_slack };

static msec_t deadline_of(const struct secret *secret)
{
	const struct lease *lease = secret->leases.current;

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
	if (secret->leases.current && secret->leases.current->minted && !secret->failures)
		secret->wanted_tick = engine_tick(secret->owner->engine);
	if (take_if_news(secret))
		return;
	secret_begin_fetching(secret);
	secret->request = request_new(share->login->server, CALL_FETCH, &fetch_ops, secret,
				      secret->owner->task, &share->query);
	secret->request->urgent = secret->asked;
	request_submit(secret->request, share->plain ? REQUEST_READ : REQUEST_MINT,
		       deadline_of(secret), secret->asked ? 0 : secret->failures);
}

void fetch_stop(struct secret *secret)
{
	if (!secret->leases.incoming)
		waiter_leave(&secret->waiter);
	if (secret->request && secret->request->sent_tick && secret->request->may_mint)
		return;
	request_cancel(&secret->request);
	share_end_read(secret);
}
