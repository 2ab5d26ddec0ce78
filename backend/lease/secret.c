/* One query of one task: which lease is current, what state it is in, and when it is let go. */
#include "backend/base/limits.h"
#include "backend/lease/core.h"

static void step(struct timer *timer);

static const char *const unconfigured[PROVIDER_KINDS] = {
	[PROVIDER_LOCAL] = "the local store is not available to this task",
	[PROVIDER_VAULT] = "vault is not configured: add a vault block or set VAULT_ADDR",
	[PROVIDER_NOMAD] = "nomad is not configured: add a nomad block or set NOMAD_ADDR",
};

char *secret_describe(const struct secret *secret, const char *cause)
{
	const struct query *query = &secret->share->query;

	return xasprintf("%s %s %s: %s", provider_name(query->provider), query_verb(query->kind),
			 query->path, cause);
}

static void bind_to(struct secret *secret, struct login *login, const struct query *query)
{
	share_join(secret, login, query);
	secret->wanted_tick = engine_tick(secret->owner->engine);
	secret->urged_at = timer_now();
	secret->verdict = login ? SECRET_PENDING : SECRET_FAILED;
	if (!login)
		secret->error = secret_describe(secret, unconfigured[query->provider]);
}

struct secret *secret_new(struct owner *owner, struct login *login, const struct query *query,
			  uint64_t serial)
{
	struct secret *secret = NEW(struct secret);

	secret->owner = owner;
	secret->serial = serial;
	bind_to(secret, login, query);
	map_put_str(&owner->secrets, query->key, secret);
	return secret;
}

static void end_fetching(struct secret *secret)
{
	struct owner *owner = secret->owner;

	if (!secret->fetching_since)
		return;
	secret->fetching_since = 0;
	TAILQ_REMOVE(&owner->fetching, secret, fetching);
	/* The task may have put a change off, to publish it together with this answer. */
	if (owner->changed_meanwhile) {
		owner->changed_meanwhile = !TAILQ_EMPTY(&owner->fetching);
		secret_changed(secret);
	}
}

void secret_free(struct secret *secret)
{
	request_cancel(&secret->request);
	secret_unpark(secret);
	end_fetching(secret);
	for (struct lease *lease = LIST_FIRST(&secret->leases), *next; lease; lease = next) {
		next = LIST_NEXT(lease, of_secret);
		lease_detach(lease);
	}
	map_remove_str(&secret->owner->secrets, secret->share->query.key);
	share_leave(secret);
	timer_cancel(&secret->timer);
	free(secret->error);
	free(secret);
}

struct secret *secret_acquire(struct owner *owner, const struct query *query,
			      msec_t rotate_before_ms)
{
	struct secret *secret = map_get_str(&owner->secrets, query->key);

	if ((!secret || !secret->refs) && owner->acquired >= LIMIT_SECRETS_PER_TASK)
		return NULL;
	if (!secret)
		secret = secret_new(owner, owner->logins[query->provider], query,
				    engine_serial(owner->engine));
	if (!secret->refs || (secret->margin_outdated && rotate_before_ms) ||
	    rotate_before_ms > secret->rotate_before_ms) {
		secret->rotate_before_ms = rotate_before_ms;
		secret->margin_outdated = false;
		secret_wake(secret);
	}
	if (secret->refs++)
		return secret;
	owner->acquired++;
	secret->grace_until = 0;
	secret->repeat_outdated = true;
	if (!secret->current && secret->verdict == SECRET_PENDING)
		secret_begin_fetching(secret);
	return secret;
}

void secret_repeat_every(struct secret *secret, msec_t interval_ms)
{
	bool sooner = interval_ms && (!secret->repeat_ms || interval_ms < secret->repeat_ms);

	if (!sooner && !secret->repeat_outdated)
		return;
	secret->repeat_ms = interval_ms;
	secret->repeat_outdated = false;
	if (secret->current && !secret->current->minted && secret->not_before < NEVER)
		secret->not_before =
			msec_min(secret->not_before, timer_now() + secret_poll_ms(secret));
	secret_wake(secret);
}

msec_t secret_poll_ms(const struct secret *secret)
{
	return secret->repeat_ms ? secret->repeat_ms : secret->owner->refresh_interval_ms;
}

void secret_release(struct secret *secret)
{
	if (--secret->refs)
		return;
	secret->owner->acquired--;
	secret_wake(secret);
}

void secret_wake(struct secret *secret)
{
	timer_set(&secret->timer, timer_now(), step);
}

void secret_changed(struct secret *secret)
{
	secret->unreported = true;
	secret_wake(secret);
}

void secret_modified(struct secret *secret)
{
	secret->dirty = true;
	secret_changed(secret);
}

void secret_park(struct secret *secret, struct secret_queue *queue)
{
	secret_unpark(secret);
	secret->parked_on = queue;
	TAILQ_INSERT_TAIL(queue, secret, parked);
}

void secret_unpark(struct secret *secret)
{
	if (secret->parked_on)
		TAILQ_REMOVE(secret->parked_on, secret, parked);
	secret->parked_on = NULL;
}

void secret_wake_all(struct secret_queue *queue)
{
	struct secret *secret;

	while ((secret = TAILQ_FIRST(queue))) {
		secret_unpark(secret);
		secret_wake(secret);
	}
}

void secret_set_current(struct secret *secret, struct lease *lease)
{
	struct lease *last = secret->current;

	secret->current = lease;
	secret->withdrawn = false;
	secret_modified(secret);
	if (!last)
		return;
	last->superseded = true;
	if (last->minted)
		lease_wake(last);
	else
		lease_detach(last);
}

void secret_set_withdrawn(struct secret *secret, bool withdrawn)
{
	if (withdrawn != secret->withdrawn)
		secret_modified(secret);
	secret->withdrawn = withdrawn;
}

void secret_want(struct secret *secret)
{
	secret->wanted_tick = engine_tick(secret->owner->engine);
	secret->not_before = 0;
	secret_wake(secret);
}

void secret_begin_fetching(struct secret *secret)
{
	if (secret->fetching_since)
		return;
	secret->fetching_since = msec_max(timer_now(), 1);
	TAILQ_INSERT_TAIL(&secret->owner->fetching, secret, fetching);
}

void secret_ask(struct secret *secret)
{
	secret->owner->asked += !secret->asked;
	secret->asked = true;
	secret->urged_at = timer_now();
	/* It starts again, so that the answer is not an error from before the question. */
	if (!secret->request || !secret->request->sent_tick)
		fetch_stop(secret);
	login_urge(secret->share->login);
	secret_begin_fetching(secret);
	secret_want(secret);
}

void secret_answer(struct secret *secret, const char *error)
{
	struct owner *owner = secret->owner;

	end_fetching(secret);
	if (!secret->asked)
		return;
	secret->asked = false;
	owner->asked--;
	if (!owner->asked_error)
		owner->asked_error = xstrdup(error);
	if (secret->current)
		lease_wake(secret->current);
	secret_changed(secret);
}

void secret_reset(struct secret *secret)
{
	struct lease *incoming = secret->incoming;

	secret->incoming = NULL;
	if (incoming)
		lease_wake(incoming);
	fetch_stop(secret);
	secret_set_current(secret, NULL);
	secret_answer(secret, NULL);
	if (secret->share->login) {
		engine_set_text(&secret->error, NULL);
		secret->verdict = SECRET_PENDING;
	}
	secret->replace = false;
	secret->failures = 0;
	secret_want(secret);
}

void secret_rebind(struct secret *secret, struct login *login)
{
	AUTO_QUERY struct query query = { 0 };

	query_copy(&query, &secret->share->query);
	secret_reset(secret);
	share_leave(secret);
	engine_set_text(&secret->error, NULL);
	bind_to(secret, login, &query);
	if (secret->refs && login)
		secret_begin_fetching(secret);
}

static const char *error_of(const struct secret *secret)
{
	const struct lease *lease = secret->current;

	if (secret->error || !lease)
		return secret->error;
	if (!lease->error && timer_now() < lease_end(lease) && doubt_outweighs(lease))
		return "the clock has jumped past its end, and the server has not told the time "
		       "yet";
	return lease->error;
}

static const char *delay_of(const struct secret *secret)
{
	const struct share *share = secret->share;

	if (share->login && secret->parked_on == &share->login->waiters)
		return dispatch_delay(share->login->request);
	return dispatch_delay(secret->parked_on == &share->waiters ? share->reader->request
								   : secret->request);
}

static enum secret_state state_of(const struct secret *secret)
{
	const struct lease *lease = secret->current;

	if (!lease)
		return secret->verdict;
	if (timer_now() >= lease_end(lease))
		return SECRET_EXPIRED;
	return error_of(secret) ? SECRET_STALE : SECRET_FRESH;
}

static msec_t trouble_since(const struct secret *secret)
{
	if (!secret->current || state_of(secret) == SECRET_FRESH)
		return 0;
	if (secret->trouble_since)
		return secret->trouble_since;
	return msec_min(timer_now(), lease_end(secret->current));
}

static msec_t next_attempt(const struct secret *secret)
{
	const struct lease *lease = secret->current;
	msec_t at = msec_max(fetch_needed_at(secret), secret->not_before);
	const struct login *login = secret->share->login;

	if (login && secret->parked_on == &login->waiters)
		at = msec_max(at, login->not_before);
	if (lease && lease->token)
		at = msec_min(at, msec_max(term_renew_at(&lease->term), lease->not_before));
	if (login && login->server->down && at < NEVER)
		at = msec_max(at, timer_at(&login->server->probe_timer));
	return msec_max(at, timer_now());
}

struct secret_view secret_view(const struct secret *secret)
{
	const struct share *share = secret->share;
	struct lease *lease = secret->current;

	return (struct secret_view){
		.query = &share->query,
		.path = share->canonical_path ? share->canonical_path : share->query.path,
		.state = state_of(secret),
		.lease = lease,
		.error = error_of(secret),
		.delay = delay_of(secret),
		.trouble_since = trouble_since(secret),
		.next_attempt = next_attempt(secret),
		.poll_ms = share->watch.poll_ms,
		.withdrawn = secret->withdrawn,
		.denied = lease && secret->verdict == SECRET_DENIED,
	};
}

/* A minted lease that is still held stays current: whoever asks again gets that very lease. */
static bool is_let_go(const struct secret *secret)
{
	const struct lease *lease = secret->current;

	if (secret->refs || timer_now() < secret->grace_until || secret->incoming)
		return false;
	return !lease || !lease->minted || lease->ended || !lease->holds;
}

static void report(struct secret *secret)
{
	struct owner *owner = secret->owner;
	msec_t since = trouble_since(secret);

	if (since != secret->trouble_since) {
		secret->trouble_since = since;
		secret->dirty = secret->unreported = true;
	}
	if (secret->dirty)
		record_save_secret(secret);
	if (secret->unreported && owner->changed) {
		owner->changed_meanwhile |= !TAILQ_EMPTY(&owner->fetching);
		owner->changed(owner->context, secret);
	}
	secret->unreported = false;
}

/* No fetch is due: one that was planned is not needed any more. */
static void rest(struct secret *secret, bool needed_later)
{
	fetch_stop(secret);
	if (secret->request || secret->incoming)
		return;
	secret_answer(secret, NULL);
	/* A renewal has made up for the failed attempts at replacing the lease. */
	if (needed_later && secret->refs && secret->current) {
		secret->unreported |= engine_set_text(&secret->error, NULL);
		secret_set_withdrawn(secret, false);
		secret->verdict = SECRET_PENDING;
		secret->failures = 0;
	}
}

static void step(struct timer *timer)
{
	struct secret *secret = container_of(timer, struct secret, timer);
	struct owner *owner = secret->owner;
	bool let_go = is_let_go(secret);
	msec_t now = timer_now(), needed, due;

	if (let_go && (secret->current || secret->verdict == SECRET_MISSING))
		secret_reset(secret);
	needed = fetch_needed_at(secret);
	due = msec_max(needed, secret->not_before);
	if (due > now)
		rest(secret, needed > now);
	else if (!secret->request && !secret->parked_on)
		fetch_start(secret);
	report(secret);

	if (let_go && !secret->request && LIST_EMPTY(&secret->leases)) {
		secret_free(secret);
		if (owner->closed && !owner->secrets.count)
			owner_free(owner);
	} else if (!timer_pending(timer)) {
		timer_set(timer,
			  secret->grace_until > now ? secret->grace_until
			  : due > now               ? due
						    : NEVER,
			  step);
	}
}
