/* One task, as the engine knows it: its logins, its secrets, and what is asked of them all. */
#include "backend/lease/core.h"

#include <string.h>

struct owner *owner_new(struct engine *engine, const char *id, const char *task)
{
	struct owner *owner = NEW(struct owner);

	owner->engine = engine;
	owner->id = xstrdup(id);
	owner->task = xstrdup(task);
	TAILQ_INIT(&owner->fetching);
	LIST_INSERT_HEAD(&engine->owners, owner, link);
	return owner;
}

static void unlist(struct owner *owner)
{
	if (map_get_str(&owner->engine->open_owners, owner->id) == owner)
		map_remove_str(&owner->engine->open_owners, owner->id);
}

void owner_free(struct owner *owner)
{
	unlist(owner);
	LIST_REMOVE(owner, link);
	free(owner->id);
	free(owner->task);
	free(owner->asked_error);
	free(owner);
}

struct owner *owner_open(struct engine *engine, const struct owner_spec *spec,
			 void (*changed)(void *context, struct secret *secret), void *context)
{
	struct owner *owner = map_get_str(&engine->open_owners, spec->id);

	if (!owner || owner->opened) {
		owner = owner_new(engine, spec->id, spec->task);
		map_put_str(&engine->open_owners, spec->id, owner);
	}
	owner->opened = true;
	owner->changed = changed;
	owner->context = context;
	owner_update(owner, spec);
	return owner;
}

void owner_update(struct owner *owner, const struct owner_spec *spec)
{
	AUTO_FREE void **secrets = map_values(&owner->secrets);
	bool sooner = spec->refresh_interval_ms < owner->refresh_interval_ms;

	engine_set_text(&owner->task, spec->task);
	owner->refresh_interval_ms = spec->refresh_interval_ms;
	owner->kill_timeout_ms = spec->kill_timeout_ms;
	for (size_t i = 0; i < PROVIDER_KINDS; i++) {
		struct login *last = owner->logins[i];

		owner->logins[i] = login_acquire(owner, &spec->sources[i]);
		login_release(last);
	}
	for (size_t i = 0; secrets[i]; i++) {
		struct secret *secret = secrets[i];
		struct login *login = owner->logins[secret->share->query.provider];

		if (secret->share->login != login)
			secret_rebind(secret, login);
		else if (sooner && secret->current && !secret->current->minted)
			secret_want(secret);
		secret->margin_outdated = secret->repeat_outdated = true;
		secret_wake(secret);
	}
}

struct digest owner_login_identity(const struct owner *owner, enum provider_kind kind)
{
	const char *identity = owner->logins[kind] ? owner->logins[kind]->identity : "";

	return digest_bytes(NULL, identity, strlen(identity));
}

static void doom_leases(struct secret *secret, enum revoke when)
{
	struct lease *lease;

	LIST_FOREACH(lease, &secret->leases, of_secret) {
		if (lease != secret->incoming && lease->revoke < when)
			lease->revoke = when;
		lease_wake(lease);
	}
	record_save_secret(secret);
}

void owner_close(struct owner *owner)
{
	AUTO_FREE void **secrets = map_values(&owner->secrets);

	owner->closed = true;
	owner->changed = NULL;
	unlist(owner);
	for (size_t i = 0; i < PROVIDER_KINDS; i++) {
		login_release(owner->logins[i]);
		owner->logins[i] = NULL;
	}
	for (size_t i = 0; secrets[i]; i++) {
		struct secret *secret = secrets[i];

		secret->grace_until = 0;
		secret_reset(secret);
		doom_leases(secret, REVOKE_NOW);
	}
	if (!secrets[0])
		owner_free(owner);
}

static void begin_request(struct owner *owner)
{
	if (!owner->asked)
		engine_set_text(&owner->asked_error, NULL);
}

void owner_refresh(struct owner *owner)
{
	AUTO_FREE void **secrets = map_values(&owner->secrets);

	begin_request(owner);
	for (size_t i = 0; secrets[i]; i++) {
		struct secret *secret = secrets[i];

		if (secret->refs && secret->share->login &&
		    !(secret->current && secret->current->minted))
			secret_ask(secret);
	}
}

void owner_retry_denied(struct owner *owner)
{
	AUTO_FREE void **secrets = map_values(&owner->secrets);

	for (size_t i = 0; secrets[i]; i++) {
		struct secret *secret = secrets[i];

		secret->urged_at = timer_now();
		if (secret->verdict == SECRET_DENIED)
			secret_want(secret);
	}
}

void owner_rotate(struct owner *owner, bool revoke_now)
{
	AUTO_FREE void **secrets = map_values(&owner->secrets);

	begin_request(owner);
	for (size_t i = 0; secrets[i]; i++) {
		struct secret *secret = secrets[i];

		if (secret->current && secret->current->minted) {
			/* Nobody has seen an incoming lease, so it is as new as any. */
			secret->replace = !secret->incoming;
			if (secret->refs)
				secret_ask(secret);
		}
		doom_leases(secret, revoke_now ? REVOKE_NOW : REVOKE_UNHELD);
	}
}

bool owner_request_pending(const struct owner *owner, const char **error)
{
	if (error)
		*error = owner->asked ? NULL : owner->asked_error;
	return owner->asked > 0;
}

msec_t owner_fetching_since(const struct owner *owner)
{
	const struct secret *newest = TAILQ_LAST(&owner->fetching, secret_queue);

	return newest ? newest->fetching_since : 0;
}

void owner_hurry(struct owner *owner, msec_t until)
{
	AUTO_FREE void **secrets = map_values(&owner->secrets);
	msec_t soon = timer_now() + HURRY_MS;

	owner->hurry_until = msec_max(owner->hurry_until, until);
	for (size_t i = 0; secrets[i]; i++) {
		struct secret *secret = secrets[i];

		if (!secret->share->login || (secret->current && !secret->current->ended))
			continue;
		login_hurry(secret->share->login, until);
		if (secret->not_before > soon && secret->not_before < NEVER) {
			secret->not_before = soon;
			secret_wake(secret);
		}
	}
}

struct lease *owner_find_lease(struct owner *owner, uint64_t serial)
{
	struct lease *lease = map_get(&owner->engine->restored_leases, &serial, sizeof(serial));

	return lease && lease->secret->owner == owner ? lease : NULL;
}
