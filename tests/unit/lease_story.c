#include "tests/unit/lease_story.h"
#include "backend/base/json_fold.h"

#include "backend/base/log.h"

#include <string.h>

/* The engine takes a time of 0 for "not set", and a real clock never reads it. */
#define EPOCH_MS HOUR

struct story story;

static void keep_line(const char *line, size_t len)
{
	buf_add(&story.log, line, len);
}

static void start_engine(void)
{
	story.host.seed++;
	story.engine = story.store.engine = engine_new(&story.host);
}

void story_use_auth(const char *json, bool own_login)
{
	json_decref(story.source.auth);
	story.source.auth = json_loads(json, 0, NULL);
	story.source.own_login = own_login;
	assert_non_null(story.source.auth);
}

int story_begin(void **state UNUSED)
{
	story = (struct story){
		.host = { model_open, &story.store.records, NULL, "daemon", false, 0 },
		.source.server =
			json_pack("{s:s, s:[s]}", "provider", "vault", "addresses", "http://a"),
		.refresh_interval_ms = MINUTE,
	};
	story_use_auth("{\"method\": \"approle\"}", false);
	timer_advance(EPOCH_MS);
	log_set_sink(keep_line);
	model_reset();
	model_records_init(&story.store);
	start_engine();
	return 0;
}

int story_end(void **state UNUSED)
{
	engine_free(story.engine);
	model_records_free(&story.store);
	assert_int_equal(model.in_flight, 0);
	assert_int_equal(model.watch_count, 0);
	assert_true(timer_next() == NEVER);
	model_reset();
	json_decref(story.source.server);
	json_decref(story.source.auth);
	buf_free(&story.log);
	return 0;
}

msec_t story_now(void)
{
	return timer_now() - EPOCH_MS;
}

static void fire_next(void)
{
	assert_true(timer_next() < EPOCH_MS + 100 * DAY);
	timer_advance(msec_max(timer_next(), timer_now()));
	timer_fire_next();
	story.timers_fired++;
}

void story_at(msec_t time)
{
	assert_true(time >= story_now());
	while (timer_next() <= EPOCH_MS + time)
		fire_next();
	timer_advance(EPOCH_MS + time);
}

static uint64_t serial_of(const struct secret *secret)
{
	const struct lease *lease = secret_view(secret).lease;

	return lease ? lease_view(lease).serial : 0;
}

msec_t story_await_new_lease(const struct secret *secret)
{
	for (uint64_t last = serial_of(secret); serial_of(secret) == last;)
		fire_next();
	return story_now();
}

msec_t story_await_call(enum call_op op)
{
	for (unsigned before = model.calls[op]; model.calls[op] == before;)
		fire_next();
	return story_now();
}

void story_restart(bool cold)
{
	engine_free(story.engine);
	if (cold)
		model_records_lose_memory(&story.store);
	start_engine();
	model_records_restore(&story.store, story.engine, cold, 0);
}

static void count_change(void *context UNUSED, struct secret *secret UNUSED)
{
	story.changes++;
}

struct owner_spec story_spec(const char *id)
{
	return (struct owner_spec){
		.id = id,
		.task = id,
		.sources[PROVIDER_VAULT] = story.source,
		.refresh_interval_ms = story.refresh_interval_ms,
		.kill_timeout_ms = 5 * SECOND,
	};
}

struct owner *story_open(const char *id)
{
	struct owner_spec spec = story_spec(id);

	return owner_open(story.engine, &spec, count_change, NULL);
}

static struct secret *acquire(struct owner *owner, enum query_kind kind, const char *path)
{
	AUTO_QUERY struct query query = { 0 };

	query_init(&query, PROVIDER_VAULT, kind, path, NULL);
	return secret_acquire(owner, &query, 0);
}

struct secret *story_read(struct owner *owner, const char *path)
{
	return acquire(owner, QUERY_READ, path);
}

struct secret *story_write(struct owner *owner, const char *path)
{
	return acquire(owner, QUERY_WRITE, path);
}

struct lease *story_hold(const struct secret *secret)
{
	struct lease *lease = lease_ref(secret_view(secret).lease);

	lease_hold(lease);
	return lease;
}

void story_drop(struct lease *lease)
{
	lease_unhold(lease);
	lease_unref(lease);
}

static const char *field(const struct secret *secret, const char *name)
{
	/* Callers hold on to the strings. */
	static json_t *seen;
	const struct lease *lease = secret_view(secret).lease;
	json_t *value;

	assert_non_null(lease);
	value = json_unfold(lease_view(lease).value);
	seen = seen ? seen : json_array();
	json_array_append_new(seen, value);
	return json_get_str(json_object_get(value, "data"), name);
}

struct model_grant *story_grant(const struct secret *secret)
{
	return model_grant(field(secret, "username"));
}

const char *story_key(const struct secret *secret)
{
	return field(secret, "key");
}

unsigned story_logged(const char *part)
{
	unsigned count = 0;

	for (const char *at = buf_str(&story.log); (at = strstr(at, part)); at++)
		count++;
	return count;
}
