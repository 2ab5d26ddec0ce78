/* The embedded store as a provider. */
#include "backend/provider/local/watch.h"

#include "backend/base/job.h"
#include "backend/base/timer.h"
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
	json_t *server;
	struct local_watcher *watcher;
};

/* One call. It has its own copy of all that its job needs, and so can outlive call and provider. */
struct request {
	struct call *call; /* NULL once answered or cancelled */
	struct timer timer;
	struct job job;
	bool has_job;
	msec_t started;

	struct keyring *keyring;
	struct query query;

	bool failed;
	struct err err;
	struct entry entry;
	json_t *value;
};

static void request_free(struct request *request)
{
	timer_cancel(&request->timer);
	keyring_cleanup(&request->keyring);
	query_free(&request->query);
	entry_free(&request->entry);
	json_decref(request->value);
	free(request);
}

static void answer(struct request *request, const struct reply *reply)
{
	struct call *call = request->call;

	request->call = NULL;
	call->in_flight = NULL;
	call->done(call, reply);
}

static void refuse(struct request *request, enum outcome outcome, const char *cause)
{
	const char *verb =
		request->call->op == CALL_RENEW ? "renew" : query_verb(request->query.kind);
	AUTO_FREE char *error = xasprintf("local %s %s: %s", verb, request->query.path, cause);

	answer(request, &(struct reply){ .outcome = outcome, .error = error });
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
	struct request *request = container_of(job, struct request, job);
	const char *path = request->query.path;
	AUTO_NAMES struct names paths = { 0 };

	if (request->query.kind == QUERY_LIST) {
		request->failed = store_list(request->keyring, &paths, &request->err) < 0;
		request->value = list_value(&paths, path);
		return;
	}
	request->failed = store_get(request->keyring, path, &request->entry, &request->err) < 0;
	if (request->entry.ttl_ms)
		generate_fields(request->entry.fields);
	request->value = entry_value(&request->entry);
}

/*
 * A lease's id says when it began, so nothing is stored for it and it outlives any restart:
 * PATH/RANDOM-BOOT_ID-BOOT_TIME-WALL_TIME.
 */
static char *new_lease_id(const struct request *request)
{
	return xasprintf("%s/%08x-%.*s-%" PRIx64 "-%" PRIx64, request->query.path,
			 randombytes_random(), BOOT_ID_LEN, clock_boot_id(),
			 (uint64_t)request->started, (uint64_t)clock_wall());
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

static void answer_fetch(struct request *request)
{
	const struct entry *entry = &request->entry;
	AUTO_FREE char *id = entry->ttl_ms ? new_lease_id(request) : NULL;

	if (id)
		json_object_update_new(
			request->value,
			json_pack("{s:s, s:I, s:b}", "lease_id", id, "lease_duration",
				  (json_int_t)(entry->ttl_ms / SECOND), "renewable", true));
	answer(request, &(struct reply){ .value = request->value,
					 .lease_id = id,
					 .ttl_ms = entry->ttl_ms,
					 .renewable = id != NULL,
					 .capped = id && entry->ttl_ms == entry->max_ttl_ms });
}

static void answer_renewal(struct request *request)
{
	const struct entry *entry = &request->entry;
	const struct call *call = request->call;
	msec_t left = entry->max_ttl_ms - lease_age(call->lease_id, request->started);

	if (!entry->ttl_ms)
		refuse(request, OUTCOME_GONE, "the secret is no longer a generated one");
	else if (left <= 0)
		refuse(request, OUTCOME_GONE, "the lease has reached its maximum TTL");
	else
		answer(request, &(struct reply){ .lease_id = call->lease_id,
						 .ttl_ms = msec_min(entry->ttl_ms, left),
						 .renewable = true,
						 .capped = left <= entry->ttl_ms });
}

static void answer_failure(struct request *request)
{
	struct err *err = &request->err;
	bool renewing = request->call->op == CALL_RENEW;

	if (err->code == ENOENT && renewing) {
		refuse(request, OUTCOME_GONE, err->text);
	} else if (err->code == ENOENT) {
		err_set(err,
			"%s, which is the default where no Vault is configured; create it with "
			"`leasefs store put %s KEY=VALUE`",
			err->text, request->query.path);
		refuse(request, OUTCOME_MISSING, err->text);
	} else {
		bool lasting = sealed_is_unreadable(err) || err->code == EINVAL ||
			       err->code == EPROTONOSUPPORT || err->code == EKEYREJECTED;

		refuse(request, lasting && !renewing ? OUTCOME_FAILED : OUTCOME_TRANSIENT,
		       err->text);
	}
}

static void on_read(struct job *job)
{
	struct request *request = container_of(job, struct request, job);

	if (request->call && request->failed)
		answer_failure(request);
	else if (request->call && request->call->op == CALL_RENEW)
		answer_renewal(request);
	else if (request->call)
		answer_fetch(request);
	request_free(request);
}

static void on_timeout(struct timer *timer)
{
	refuse(container_of(timer, struct request, timer), OUTCOME_TRANSIENT,
	       "the disk does not answer");
}

/* There is no login, and nobody but the task knows a generated value, so nothing to revoke. */
static void answer_without_disk(struct timer *timer)
{
	struct request *request = container_of(timer, struct request, timer);

	if (request->failed)
		refuse(request, request->err.code == EPERM ? OUTCOME_DENIED : OUTCOME_FAILED,
		       request->err.text);
	else
		answer(request, &(struct reply){ .token = "" });
	request_free(request);
}

static int check_query(const json_t *server, const struct query *query, struct err *err)
{
	if (json_get_bool(server, "sandboxed"))
		return err_code(err, EPERM, "a sandbox can't use the embedded store");
	if (!json_get_str(server, "state_dir"))
		return err_set(err, "no state directory is set");
	if (query->kind == QUERY_WRITE)
		return err_set(err, "the embedded store takes no parameters; was this meant for "
				    "Vault? None is configured for it");
	return 0;
}

static void local_send(struct provider *provider, struct call *call)
{
	const json_t *server = container_of(provider, struct local, provider)->server;
	struct request *request = call->in_flight = NEW(struct request);

	request->call = call;
	request->started = timer_now();
	if (call->op == CALL_FETCH || call->op == CALL_RENEW) {
		query_copy(&request->query, call->query);
		request->failed = check_query(server, call->query, &request->err) < 0;
		request->has_job = !request->failed;
	}
	if (!request->has_job) {
		timer_set(&request->timer, timer_now(), answer_without_disk);
		return;
	}
	request->keyring =
		keyring_new(json_get_str(server, "state_dir"), json_get_str(server, "key_file"));
	request->job = (struct job){ .run = read_store, .done = on_read };
	timer_set(&request->timer, timer_now() + DISK_TIMEOUT, on_timeout);
	job_submit(JOB_READ, &request->job);
}

static void local_cancel(struct provider *provider UNUSED, struct call *call)
{
	struct request *request = call->in_flight;

	if (!request)
		return;
	call->in_flight = NULL;
	request->call = NULL;
	timer_cancel(&request->timer);
	if (!request->has_job)
		request_free(request);
}

static void local_watch(struct provider *provider, struct watch *watch)
{
	struct local *local = container_of(provider, struct local, provider);
	struct err err;

	if (check_query(local->server, watch->query, &err) < 0)
		return;
	if (!local->watcher)
		local->watcher = local_watcher_new(json_get_str(local->server, "state_dir"));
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

struct provider *local_open(json_t *server)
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
	return &local->provider;
}
