/* One query of one task: which lease is current, what state it is in, and when it is let go. */
#include "backend/lease/secret.h"

static void step(struct timer *timer);

static void bind_to(struct secret *secret, struct login *login, const struct query *query)
{
	AUTO_FREE char *cause = login ? NULL : provider_why_unconfigured(query->provider);

	share_join(secret, login, query);
	secret->wanted_tick = engine_tick(secret->owner->engine);
	secret->urged_at = timer_now();
	secret->empty_state = login ? SECRET_PENDING : SECRET_FAILED;
	if (cause)
		secret->error = engine_describe(query, cause);
}

static struct lease_origin origin_of(const struct leases *leases)
{
	const struct secret *secret = container_of(leases, struct secret, leases);
	const struct share *share = secret->share;

	return (struct lease_origin){ &share->query, share->login, share->change_tick,
				      secret->asked };
}

static void hear_from_lease(struct leases *leases, enum lease_news news, const struct lease *lease)
{
	struct secret *secret = container_of(leases, struct secret, leases);

	switch (news) {
	case LEASE_CHANGED:
		secret_changed(secret);
		break;
	case LEASE_MODIFIED:
		secret_modified(secret);
		break;
	case LEASE_HOLD_CHANGED:
		secret->dirty = true;
		secret_wake(secret);
		break;
	case LEASE_UNHELD:
		if (!secret->refs)
			secret_wake(secret);
		break;
	case LEASE_IN_USE:
		if (secret->share->login)
			share_watch(secret->share, lease->token);
		break;
	case LEASE_AT_RISK:
		secret->not_before = 0;
		secret_wake(secret);
		break;
	case LEASE_ENDED:
		secret_modified(secret);
		/* Any token will do for its successor now. */
		if (lease == leases->current && !leases->incoming)
			waiter_leave(&secret->waiter);
	}
}

static void wait_ended(struct waiter *waiter)
{
	secret_wake(container_of(waiter, struct secret, waiter));
}

struct secret *secret_new(struct secrets *secrets, struct login *login, const struct query *query,
			  uint64_t serial)
{
	static const struct leases_ops ops = { origin_of, hear_from_lease };
	struct secret *secret = NEW(struct secret);

	secret->set = secrets;
	secret->owner = secrets->owner;
	secret->serial = serial;
	secret->leases = (struct leases){ .ops = &ops, .owner = secrets->owner };
	secret->waiter.wake = wait_ended;
	bind_to(secret, login, query);
	map_put_str(&secrets->by_key, query->key, secret);
	return secret;
}

static void end_fetching(struct secret *secret)
{
	struct secrets *set = secret->set;

	if (!secret->fetching_since)
		return;
	secret->fetching_since = 0;
	TAILQ_REMOVE(&set->fetching, secret, fetching);
	/* The task may have put a change off, to publish it together with this answer. */
	if (set->changed_meanwhile) {
		set->changed_meanwhile = !TAILQ_EMPTY(&set->fetching);
		secret_changed(secret);
	}
}

static void secret_free(struct secret *secret)
{
	request_cancel(&secret->request);
	waiter_leave(&secret->waiter);
	end_fetching(secret);
	leases_free(&secret->leases);
	map_remove_str(&secret->set->by_key, secret->share->query.key);
	share_leave(secret);
	timer_cancel(&secret->timer);
	free(secret->error);
	free(secret);
}

void secrets_init(struct secrets *secrets)
{
	TAILQ_INIT(&secrets->fetching);
}

void secrets_free(struct secrets *secrets)
{
	AUTO_FREE void **all = map_values(&secrets->by_key);

	for (size_t i = 0; all[i]; i++)
		secret_free(all[i]);
	free(secrets->asked_error);
}

msec_t secret_poll_ms(const struct secret *secret)
{
	return secret->repeat_ms ? secret->repeat_ms : secret->owner->refresh_interval_ms;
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

void secret_set_current(struct secret *secret, struct lease *lease)
{
	secret->withdrawn = false;
	secret_modified(secret);
	leases_set_current(&secret->leases, lease);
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
	request_hurry(secret->request);
	secret_wake(secret);
}

void secret_begin_fetching(struct secret *secret)
{
	if (secret->fetching_since)
		return;
	secret->fetching_since = msec_max(timer_now(), 1);
	TAILQ_INSERT_TAIL(&secret->set->fetching, secret, fetching);
}

void secret_answer(struct secret *secret, const char *error)
{
	struct secrets *set = secret->set;

	end_fetching(secret);
	if (!secret->asked)
		return;
	secret->asked = false;
	set->asked--;
	if (!set->asked_error)
		set->asked_error = xstrdup(error);
	if (secret->leases.current)
		lease_wake(secret->leases.current);
	secret_changed(secret);
}

void secret_reset(struct secret *secret)
{
	struct lease *incoming = leases_set_incoming(&secret->leases, NULL);

	if (incoming)
		lease_wake(incoming);
	fetch_stop(secret);
	secret_set_current(secret, NULL);
	secret_answer(secret, NULL);
	if (secret->share->login) {
		engine_set_text(&secret->error, NULL);
		secret->empty_state = SECRET_PENDING;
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
	const struct lease *lease = secret->leases.current;

	if (secret->error || !lease)
		return secret->error;
	if (!lease->error && timer_now() < lease_end(lease) && lease_may_have_ended(lease))
		return "the clock has jumped past its end, and the server has not told the time "
		       "yet";
	return lease->error;
}

static const char *delay_of(const struct secret *secret)
{
	const struct share *share = secret->share;

	if (share->login && secret->waiter.list == &share->login->waiters)
		return request_delay(share->login->request);
	return request_delay(secret->waiter.list == &share->waiters ? share->reader->request
								    : secret->request);
}

static enum secret_state state_of(const struct secret *secret)
{
	const struct lease *lease = secret->leases.current;

	if (!lease)
		return secret->empty_state;
	if (timer_now() >= lease_end(lease))
		return SECRET_EXPIRED;
	return error_of(secret) ? SECRET_STALE : SECRET_FRESH;
}

static msec_t trouble_since(const struct secret *secret)
{
	if (!secret->leases.current || state_of(secret) == SECRET_FRESH)
		return 0;
	if (secret->trouble_since)
		return secret->trouble_since;
	return msec_min(timer_now(), lease_end(secret->leases.current));
}

static msec_t next_attempt(const struct secret *secret)
{
	const struct lease *lease = secret->leases.current;
	msec_t at = msec_max(fetch_needed_at(secret), secret->not_before);
	const struct login *login = secret->share->login;

	if (login && secret->waiter.list == &login->waiters)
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
	struct lease *lease = secret->leases.current;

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
		.rotates = share->rotates,
		.withdrawn = secret->withdrawn,
		.denied = lease && secret->empty_state == SECRET_DENIED,
	};
}

/* A minted lease that is still held stays current: whoever asks again gets that very lease. */
static bool is_let_go(const struct secret *secret)
{
	const struct lease *lease = secret->leases.current;

	if (secret->refs || timer_now() < secret->grace_until || secret->leases.incoming)
		return false;
	return !lease || !lease->minted || lease->ended || !lease->holds;
}

static void report(struct secret *secret)
{
	struct secrets *set = secret->set;
	msec_t since = trouble_since(secret);

	if (since != secret->trouble_since) {
		secret->trouble_since = since;
		secret->dirty = secret->unreported = true;
	}
	if (secret->dirty)
		secret_save(secret);
	if (secret->unreported && set->changed) {
		set->changed_meanwhile |= !TAILQ_EMPTY(&set->fetching);
		set->changed(set->context, secret);
	}
	secret->unreported = false;
}

/* No fetch is due: one that was planned is not needed any more. */
static void rest(struct secret *secret, bool needed_later)
{
	fetch_stop(secret);
	if (secret->request || secret->leases.incoming)
		return;
	secret_answer(secret, NULL);
	/* A renewal has made up for the failed attempts at replacing the lease. */
	if (needed_later && secret->refs && secret->leases.current) {
		secret->unreported |= engine_set_text(&secret->error, NULL);
		secret_set_withdrawn(secret, false);
		secret->empty_state = SECRET_PENDING;
		secret->failures = 0;
	}
}

static void step(struct timer *timer)
{
	struct secret *secret = container_of(timer, struct secret, timer);
	struct secrets *set = secret->set;
	bool let_go = is_let_go(secret);
	msec_t now = timer_now(), needed, due;

	if (let_go && (secret->leases.current || secret->empty_state == SECRET_MISSING))
		secret_reset(secret);
	needed = fetch_needed_at(secret);
	due = msec_max(needed, secret->not_before);
	if (due > now)
		rest(secret, needed > now);
	else if (!secret->request && !secret->waiter.list)
		fetch_start(secret);
	report(secret);

	if (let_go && !secret->request && LIST_EMPTY(&secret->leases.all)) {
		secret_free(secret);
		if (!set->by_key.count)
			set->emptied(set);
	} else if (!timer_pending(timer)) {
		timer_set(timer,
			  secret->grace_until > now ? secret->grace_until
			  : due > now               ? due
						    : NEVER,
			  step);
	}
}
