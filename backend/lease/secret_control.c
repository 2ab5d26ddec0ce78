/* What a task and its owner can ask of a secret. */
#include "backend/base/limits.h"
#include "backend/lease/secret.h"

struct secret *secrets_acquire(struct secrets *secrets, struct login *login,
			       const struct query *query, msec_t rotate_before_ms)
{
	struct secret *secret = map_get_str(&secrets->by_key, query->key);

	if ((!secret || !secret->refs) && secrets->acquired >= LIMIT_SECRETS_PER_TASK)
		return NULL;
	if (!secret)
		secret = secret_new(secrets, login, query, engine_serial(secrets->owner->engine));
	if (!secret->refs || (secret->margin_outdated && rotate_before_ms) ||
	    rotate_before_ms > secret->rotate_before_ms) {
		secret->rotate_before_ms = rotate_before_ms;
		secret->margin_outdated = false;
		secret_wake(secret);
	}
	if (secret->refs++)
		return secret;
	secrets->acquired++;
	secret->grace_until = 0;
	secret->repeat_outdated = true;
	if (!secret->leases.current && secret->empty_state == SECRET_PENDING)
		secret_begin_fetching(secret);
	return secret;
}

void secret_release(struct secret *secret)
{
	if (--secret->refs)
		return;
	secret->set->acquired--;
	secret_wake(secret);
}

void secret_repeat_every(struct secret *secret, msec_t interval_ms)
{
	bool sooner = interval_ms && (!secret->repeat_ms || interval_ms < secret->repeat_ms);

	if (!sooner && !secret->repeat_outdated)
		return;
	secret->repeat_ms = interval_ms;
	secret->repeat_outdated = false;
	if (secret->leases.current && !secret->leases.current->minted && secret->not_before < NEVER)
		secret->not_before =
			msec_min(secret->not_before, timer_now() + secret_poll_ms(secret));
	secret_wake(secret);
}

void secret_update(struct secret *secret, struct login *login, bool sooner)
{
	if (secret->share->login != login)
		secret_rebind(secret, login);
	else if (sooner && secret->leases.current && !secret->leases.current->minted)
		secret_want(secret);
	secret->margin_outdated = secret->repeat_outdated = true;
	secret_wake(secret);
}

void secret_close(struct secret *secret)
{
	secret->grace_until = 0;
	secret_reset(secret);
	leases_revoke(&secret->leases, REVOKE_NOW);
	secret_save(secret);
}

void secrets_begin_asking(struct secrets *secrets)
{
	if (!secrets->asked)
		engine_set_text(&secrets->asked_error, NULL);
}

static void ask(struct secret *secret)
{
	secret->set->asked += !secret->asked;
	secret->asked = true;
	secret->urged_at = timer_now();
	/* It starts again, so that the answer is not an error from before the question. */
	if (!secret->request || !secret->request->sent_tick)
		fetch_stop(secret);
	login_urge(secret->share->login);
	secret_begin_fetching(secret);
	secret_want(secret);
}

void secret_refresh(struct secret *secret)
{
	const struct lease *lease = secret->leases.current;

	if (secret->refs && secret->share->login && !(lease && lease->minted))
		ask(secret);
}

void secret_rotate(struct secret *secret, enum revoke when)
{
	if (secret->leases.current && secret->leases.current->minted) {
		/* Nobody has seen an incoming lease, so it is as new as any. */
		secret->replace = !secret->leases.incoming;
		if (secret->refs)
			ask(secret);
	}
	leases_revoke(&secret->leases, when);
	secret_save(secret);
}

void secret_retry_denied(struct secret *secret)
{
	secret->urged_at = timer_now();
	if (secret->empty_state == SECRET_DENIED)
		secret_want(secret);
}

void secret_hurry(struct secret *secret, msec_t until)
{
	msec_t soon = timer_now() + HURRY_MS;

	if (!secret->share->login || (secret->leases.current && !secret->leases.current->ended))
		return;
	login_hurry(secret->share->login, until);
	if (secret->not_before > soon && secret->not_before < NEVER) {
		secret->not_before = soon;
		secret_wake(secret);
	}
}

void secret_resume(struct secret *secret)
{
	leases_resume(&secret->leases);
	if (secret->leases.incoming && !secret->waiter.list)
		fetch_store(secret, secret->leases.incoming);
	secret_wake(secret);
}

void secret_doubt(const struct lease *lease)
{
	struct secret *secret = container_of(lease->set, struct secret, leases);

	if (!lease->minted)
		secret_want(secret);
	secret_changed(secret);
}
