/* The embedded store as a provider. Its server has "state_dir", and perhaps "key_file". */
#include "backend/provider/local/watch.h"

#include "backend/base/job.h"
#include "backend/base/timer.h"
#include "backend/provider/type.h"
#include "backend/store/store.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define DISK_TIMEOUT (30 * SECOND)
#define GENERATED_LEN 32
#define BOOT_ID_LEN 8

struct local {
	struct provider provider;
	json_t *server; /* it holds the next two */
	const char *state_dir, *key_file;
	bool sandboxed;
	struct local_watcher *watcher;
};

/* One call. It has its own copy of all that its job needs, and so can outlive call and provider. */
struct local_call {
	struct call *call; /* NULL once answered or cancelled */
	struct timer timer;
	struct job job;
	bool has_job;
	msec_t started;

	struct keyring *keyring;
	enum query_kind kind;
	char *path;

	bool failed;
	struct err err;
	struct entry entry;
	json_t *value;
};

static void local_call_free(struct local_call *own)
{
	timer_cancel(&own->timer);
	keyring_cleanup(&own->keyring);
	free(own->path);
	entry_free(&own->entry);
	json_decref(own->value);
	free(own);
}

static void answer(struct local_call *own, const struct reply *reply)
{
	struct call *call = own->call;

	own->call = NULL;
	call->in_flight = NULL;
	call->done(call, reply);
}

static void refuse(struct local_call *own, enum outcome outcome, const char *cause)
{
	const char *verb = own->call->op == CALL_RENEW ? "renew" : query_verb(own->kind);
	AUTO_FREE char *error = xasprintf("local %s %s: %s", verb, own->path, cause);

	answer(own, &(struct reply){ .outcome = outcome, .error = error });
}

/* As Vault lists: the names directly under the path, with a slash after those that have more. */
static json_t *list_value(const struct names *paths, const char *parent)
{
	AUTO_FREE char *prefix = xasprintf("%s%s", parent, *parent ? "/" : "");
	json_t *keys = json_array(), *last = NULL;

	for (size_t i = 0; i < paths->count; i++) {
		const char *rest = str_after(paths->at[i], prefix);
		const char *slash = rest ? strchr(rest, '/') : NULL;
		AUTO_JSON json_t *key = NULL;

		if (!rest)
			continue;
		key = json_stringn(rest, slash ? (size_t)(slash + 1 - rest) : strlen(rest));
		if (!json_equal(key, last))
			json_array_append(keys, last = key);
	}
	return json_pack("{s:{s:o}}", "data", "keys", keys);
}

/* Letters and digits need no quoting anywhere, and 32 of them hold 190 bits. */
static void generate_fields(json_t *fields)
{
	static const char alphabet[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
	char text[GENERATED_LEN];
	const char *name;
	json_t *field;

	json_object_foreach(fields, name, field) {
		for (size_t i = 0; i < sizeof(text); i++)
			text[i] = alphabet[randombytes_uniform(sizeof(alphabet) - 1)];
		json_string_setn(field, text, sizeof(text));
	}
	sodium_memzero(text, sizeof(text));
}

static void read_store(struct job *job)
{
	struct local_call *own = container_of(job, struct local_call, job);
	const char *path = own->path;
	AUTO_NAMES struct names paths = { 0 };

	if (own->kind == QUERY_LIST) {
		own->failed = store_list(own->keyring, &paths, &own->err) < 0;
		own->value = list_value(&paths, path);
		return;
	}
	own->failed = store_get(own->keyring, path, &own->entry, &own->err) < 0;
	if (own->entry.ttl_ms)
		generate_fields(own->entry.fields);
	own->value = entry_value(&own->entry);
}

/*
 * A lease's id says when it began, so nothing is stored for it and it outlives any restart:
 * PATH/RANDOM-BOOT_ID-BOOT_TIME-WALL_TIME.
 */
static char *new_lease_id(const struct local_call *own)
{
	return xasprintf("%s/%08x-%.*s-%" PRIx64 "-%" PRIx64, own->path, randombytes_random(),
			 BOOT_ID_LEN, clock_boot_id(), (uint64_t)own->started,
			 (uint64_t)clock_wall());
}

/* NEVER if `id` is not one of ours. The wall clock serves only across a reboot. */
static msec_t lease_age(const char *id, msec_t now)
{
	const char *last = id ? strrchr(id, '/') : NULL, *boot = last ? strchr(last, '-') : NULL;
	const char *times = boot ? strchr(++boot, '-') : NULL;
	uint64_t boot_time, wall_time;
	char *end;

	if (!times)
		return NEVER;
	boot_time = strtoull(times + 1, &end, 16);
	wall_time = *end == '-' ? strtoull(end + 1, &end, 16) : UINT64_MAX;
	if (*end || boot_time >= NEVER || wall_time >= NEVER)
		return NEVER;
	if (strncmp(boot, clock_boot_id(), BOOT_ID_LEN) == 0)
		return msec_max(now - (msec_t)boot_time, 0);
	return msec_max(clock_wall() - (msec_t)wall_time, 0);
}

static void answer_fetch(struct local_call *own)
{
	const struct entry *entry = &own->entry;
	AUTO_FREE char *id = entry->ttl_ms ? new_lease_id(own) : NULL;

	if (id)
		json_object_update_new(own->value, json_pack("{s:s, s:I, s:b}", "lease_id", id,
							     "lease_duration",
							     (json_int_t)(entry->ttl_ms / SECOND),
							     "renewable", true));
	answer(own, &(struct reply){ .value = own->value,
				     .lease_id = id,
				     .ttl_ms = entry->ttl_ms,
				     .renewable = id != NULL,
				     .capped = id && entry->ttl_ms == entry->max_ttl_ms });
}

static void answer_renewal(struct local_call *own)
{
	const struct entry *entry = &own->entry;
	const struct call *call = own->call;
	msec_t left = entry->max_ttl_ms - lease_age(call->lease_id, own->started);

	if (!entry->ttl_ms)
		refuse(own, OUTCOME_GONE, "the secret is no longer a generated one");
	else if (left <= 0)
		refuse(own, OUTCOME_GONE, "the lease has reached its maximum TTL");
	else
		answer(own, &(struct reply){ .lease_id = call->lease_id,
					     .ttl_ms = msec_min(entry->ttl_ms, left),
					     .renewable = true,
					     .capped = left <= entry->ttl_ms });
}

static void answer_failure(struct local_call *own)
{
	struct err *err = &own->err;
	bool renewing = own->call->op == CALL_RENEW;

	if (err->code == ENOENT && renewing) {
		refuse(own, OUTCOME_GONE, err->text);
	} else if (err->code == ENOENT) {
		err_set(err,
			"%s, which is the default where no Vault is configured; create it with "
			"`leasefs store put %s KEY=VALUE`",
			err->text, own->path);
		refuse(own, OUTCOME_MISSING, err->text);
	} else {
		bool lasting = sealed_is_unreadable(err) || err->code == EINVAL ||
			       err->code == EPROTONOSUPPORT || err->code == EKEYREJECTED;

		refuse(own, lasting && !renewing ? OUTCOME_FAILED : OUTCOME_TRANSIENT, err->text);
	}
}

static void on_read(struct job *job)
{
	struct local_call *own = container_of(job, struct local_call, job);

	if (own->call && own->failed)
		answer_failure(own);
	else if (own->call && own->call->op == CALL_RENEW)
		answer_renewal(own);
	else if (own->call)
		answer_fetch(own);
	local_call_free(own);
}

static void on_timeout(struct timer *timer)
{
	refuse(container_of(timer, struct local_call, timer), OUTCOME_TRANSIENT,
	       "the disk does not answer");
}

/* There is no login, and nobody but the task knows a generated value, so nothing to revoke. */
static void answer_without_disk(struct timer *timer)
{
	struct local_call *own = container_of(timer, struct local_call, timer);

	if (own->failed)
		refuse(own, own->err.code == EPERM ? OUTCOME_DENIED : OUTCOME_FAILED,
		       own->err.text);
	else
		answer(own, &(struct reply){ .token = "" });
	local_call_free(own);
}

static int check_query(const struct local *local, const struct query *query, struct err *err)
{
	if (local->sandboxed)
		return err_code(err, EPERM, "a sandbox can't use the embedded store");
	if (!local->state_dir)
		return err_set(err, "no state directory is set");
	if (query->kind == QUERY_WRITE)
		return err_set(err, "the embedded store takes no parameters; was this meant for "
				    "Vault? None is configured for it");
	return 0;
}

static void local_send(struct provider *provider, struct call *call)
{
	const struct local *local = container_of(provider, struct local, provider);
	struct local_call *own = call->in_flight = NEW(struct local_call);

	own->call = call;
	own->started = timer_now();
	if (call->op == CALL_FETCH || call->op == CALL_RENEW) {
		own->kind = call->query->kind;
		own->path = xstrdup(call->query->path);
		own->failed = check_query(local, call->query, &own->err) < 0;
		own->has_job = !own->failed;
	}
	if (!own->has_job) {
		timer_set(&own->timer, timer_now(), answer_without_disk);
		return;
	}
	own->keyring = keyring_new(local->state_dir, local->key_file);
	own->job = (struct job){ .run = read_store, .done = on_read };
	timer_set(&own->timer, timer_now() + DISK_TIMEOUT, on_timeout);
	job_submit(JOB_READ, &own->job);
}

static void local_cancel(struct provider *provider UNUSED, struct call *call)
{
	struct local_call *own = call->in_flight;

	if (!own)
		return;
	call->in_flight = NULL;
	own->call = NULL;
	timer_cancel(&own->timer);
	if (!own->has_job)
		local_call_free(own);
}

static void local_watch(struct provider *provider, struct watch *watch)
{
	struct local *local = container_of(provider, struct local, provider);
	struct err err;

	if (check_query(local, watch->query, &err) < 0)
		return;
	if (!local->watcher)
		local->watcher = local_watcher_new(local->state_dir);
	local_watcher_add(local->watcher, watch);
}

static void local_unwatch(struct provider *provider, struct watch *watch)
{
	local_watcher_remove(container_of(provider, struct local, provider)->watcher, watch);
}

static void local_close(struct provider *provider)
{
	struct local *local = container_of(provider, struct local, provider);

	if (local->watcher)
		local_watcher_free(local->watcher);
	json_decref(local->server);
	free(local);
}

static struct provider *local_open(json_t *server)
{
	static const struct provider_ops ops = {
		.send = local_send,
		.cancel = local_cancel,
		.watch = local_watch,
		.unwatch = local_unwatch,
		.close = local_close,
	};
	struct local *local = NEW(struct local);

	local->provider.ops = &ops;
	local->server = json_incref(server);
	local->state_dir = json_get_str(server, "state_dir");
	local->key_file = json_get_str(server, "key_file");
	local->sandboxed = json_get_bool(server, "sandboxed");
	return &local->provider;
}

const struct provider_type local_type = {
	.name = "local",
	.title = "the embedded store",
	.open = local_open,
	.hints.create = "leasefs store put",
	.hints.failed = "`leasefs keyring verify` names what is damaged",
};
