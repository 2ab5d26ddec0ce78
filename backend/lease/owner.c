#include "backend/lease/owner.h"

#include <string.h>

static void emptied(struct secrets *secrets)
{
	if (secrets->owner->closed)
		owner_free(container_of(secrets, struct owner, secrets));
}

static struct owner *owner_new(struct engine *engine, const char *id, const char *task)
{
	struct owner *owner = NEW(struct owner);

	owner->info.engine = engine;
	owner->info.id = xstrdup(id);
	owner->info.task = xstrdup(task);
	owner->secrets = (struct secrets){ .owner = &owner->info, .emptied = emptied };
	secrets_init(&owner->secrets);
	LIST_INSERT_HEAD(&engine->owners, owner, link);
	return owner;
}

static void unlist(struct owner *owner)
{
	if (map_get_str(&owner->info.engine->open_owners, owner->info.id) == owner)
		map_remove_str(&owner->info.engine->open_owners, owner->info.id);
}

void owner_free(struct owner *owner)
{
	secrets_free(&owner->secrets);
	unlist(owner);
	LIST_REMOVE(owner, link);
	free(owner->info.id);
	free(owner->info.task);
	free(owner);
}

static void each_secret(struct owner *owner, void (*act)(struct secret *secret))
{
	AUTO_FREE void **secrets = map_values(&owner->secrets.by_key);

	for (size_t i = 0; secrets[i]; i++)
		act(secrets[i]);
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
	owner->secrets.changed = changed;
	owner->secrets.context = context;
	owner_update(owner, spec);
	return owner;
}

void owner_update(struct owner *owner, const struct owner_spec *spec)
{
	AUTO_FREE void **secrets = map_values(&owner->secrets.by_key);
	bool sooner = spec->refresh_interval_ms < owner->info.refresh_interval_ms;

	engine_set_text(&owner->info.task, spec->task);
	owner->info.refresh_interval_ms = spec->refresh_interval_ms;
	owner->info.kill_timeout_ms = spec->kill_timeout_ms;
	for (size_t i = 0; i < PROVIDER_KINDS; i++) {
		struct login *last = owner->logins[i];

		owner->logins[i] = login_acquire(owner->info.engine, &spec->sources[i],
						 owner->info.id, owner->info.task);
		login_release(last);
	}
	for (size_t i = 0; secrets[i]; i++) {
		struct secret *secret = secrets[i];

		secret_update(secret, owner->logins[secret->share->query.provider], sooner);
	}
}

struct digest owner_login_identity(const struct owner *owner, enum provider_kind kind)
{
	const char *identity = owner->logins[kind] ? owner->logins[kind]->identity : "";

	return digest_bytes(NULL, identity, strlen(identity));
}

void owner_close(struct owner *owner)
{
	owner->info.closed = true;
	owner->secrets.changed = NULL;
	unlist(owner);
	for (size_t i = 0; i < PROVIDER_KINDS; i++) {
		login_release(owner->logins[i]);
		owner->logins[i] = NULL;
	}
	each_secret(owner, secret_close);
	if (!owner->secrets.by_key.count)
		owner_free(owner);
}

struct secret *secret_acquire(struct owner *owner, const struct query *query,
			      msec_t rotate_before_ms)
{
	return secrets_acquire(&owner->secrets, owner->logins[query->provider], query,
			       rotate_before_ms);
}

void owner_refresh(struct owner *owner)
{
	secrets_begin_asking(&owner->secrets);
	each_secret(owner, secret_refresh);
}

void owner_retry_denied(struct owner *owner)
{
	each_secret(owner, secret_retry_denied);
}

void owner_rotate_some(struct owner *owner, struct secret *const *secrets, size_t count,
		       bool revoke_now)
{
	secrets_begin_asking(&owner->secrets);
	for (size_t i = 0; i < count; i++)
		secret_rotate(secrets[i], revoke_now ? REVOKE_NOW : REVOKE_UNHELD);
}

void owner_rotate(struct owner *owner, bool revoke_now)
{
	AUTO_FREE struct secret **all = (struct secret **)map_values(&owner->secrets.by_key);

	owner_rotate_some(owner, all, owner->secrets.by_key.count, revoke_now);
}

void owner_set_restart_time(struct owner *owner, msec_t restart_ms)
{
	if (restart_ms != owner->info.kill_timeout_ms)
		each_secret(owner, secret_wake);
	owner->info.kill_timeout_ms = restart_ms;
}

bool owner_request_pending(const struct owner *owner, const char **error)
{
	if (error)
		*error = owner->secrets.asked ? NULL : owner->secrets.asked_error;
	return owner->secrets.asked > 0;
}

msec_t owner_fetching_since(const struct owner *owner)
{
	const struct secret *newest = TAILQ_LAST(&owner->secrets.fetching, secret_list);

	return newest ? newest->fetching_since : 0;
}

bool owner_is_being_served(const struct owner *owner)
{
	const struct secret *secret;

	TAILQ_FOREACH_REVERSE(secret, &owner->secrets.fetching, secret_list, fetching) {
		const struct request *request = secret->request;

		if (secret->leases.incoming ||
		    (request && !request->server->down &&
		     (request->load.prompt || (request->entry.slot && !request_is_stuck(request)))))
			return true;
	}
	return false;
}

void owner_hurry(struct owner *owner, msec_t until)
{
	AUTO_FREE void **secrets = map_values(&owner->secrets.by_key);

	owner->info.hurry_until = msec_max(owner->info.hurry_until, until);
	for (size_t i = 0; secrets[i]; i++)
		secret_hurry(secrets[i], until);
}

struct lease *owner_find_lease(struct owner *owner, uint64_t serial)
{
	struct lease *lease =
		map_get(&owner->info.engine->restored_leases, &serial, sizeof(serial));

	return lease && lease->set->owner == &owner->info ? lease : NULL;
}

/* A record that no task can claim gets an owner of its own, which nobody can open. */
static struct owner *owner_of_record(struct engine *engine, const json_t *json, const char *key)
{
	const char *id = json_get_str(json, "owner");
	struct owner *owner = map_get_str(&engine->open_owners, id);
	bool claimable = !json_get_bool(json, "closed") &&
			 (!owner || (!owner->opened && !map_get_str(&owner->secrets.by_key, key)));

	if (!claimable || !owner)
		owner = owner_new(engine, id, json_get_str(json, "task"));
	if (claimable)
		map_put_str(&engine->open_owners, id, owner);
	owner->restored = true;
	return owner;
}

bool owner_restore(struct engine *engine, const struct stored_record *record)
{
	AUTO_QUERY struct query query = { 0 };

	if (!secret_record_query(record, &query))
		return false;
	secret_restore(&owner_of_record(engine, record->json, query.key)->secrets, &query, record);
	return true;
}

void owner_resume(struct owner *owner)
{
	owner->restored = false;
	if (owner->info.closed)
		return;
	owner->info.unclaimed = !owner->opened;
	if (owner->opened)
		each_secret(owner, secret_resume);
	else
		owner_close(owner);
}
