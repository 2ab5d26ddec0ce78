/*
 * The lease engine's records. The input is {"cold", "shift", "records": {NAME: RECORD}}. An engine
 * takes them back and serves the task "web", and then a second takes over what the first wrote.
 */
#include "backend/base/log.h"
#include "backend/base/timer.h"
#include "backend/lease/engine.h"

#include <assert.h>

#define TTL_MS (20 * SECOND)
#define LATENCY_MS 10
/* The serials that it gives are far from those in the corpus, as a random seed's would be. */
#define SEED 1000
#define STEPS_PER_INPUT_BYTE 1000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const paths[] = { "db", "kv" };

static struct {
	struct engine *engine;
	json_t *records; /* by name */
	struct timer sync;
	uint64_t tickets;
	unsigned grants, calls;
	size_t steps_left;
} host;

static uint64_t put_record(struct records *records UNUSED, const char *name, json_t *record)
{
	AUTO_BUF struct buf text = { 0 };
	struct err err;

	json_write(&text, record);
	json_object_set_new(host.records, name, json_parse(buf_str(&text), text.len, &err));
	return ++host.tickets;
}

static void remove_record(struct records *records UNUSED, const char *name)
{
	json_object_del(host.records, name);
}

static void settle(struct timer *timer UNUSED)
{
	engine_records_settled(host.engine, host.tickets);
}

static void sync_records(struct records *records UNUSED, uint64_t ticket UNUSED)
{
	timer_set(&host.sync, timer_now(), settle);
}

/* A server that grants everything: "kv" is plain, and any other path has a lease. */
struct pending {
	struct call *call;
	struct timer timer;
};

static void cancel_call(struct provider *provider UNUSED, struct call *call)
{
	struct pending *pending = call->in_flight;

	timer_cancel(&pending->timer);
	free(pending);
	host.calls--;
}

static void answer_call(struct timer *timer)
{
	struct call *call = container_of(timer, struct pending, timer)->call;
	AUTO_FREE char *name = xasprintf("grant-%u", host.grants++);
	AUTO_JSON json_t *value = json_pack("{s:{s:s}}", "data", "key", name);
	struct reply reply = { .ttl_ms = TTL_MS, .renewable = true };

	if (call->op == CALL_LOGIN)
		reply.token = name;
	if (call->op == CALL_FETCH) {
		reply.value = value;
		reply.lease_id = streq(call->query->path, "kv") ? NULL : name;
	}
	cancel_call(NULL, call);
	call->done(call, &reply);
}

static void send_call(struct provider *provider UNUSED, struct call *call)
{
	struct pending *pending = call->in_flight = NEW(struct pending);

	pending->call = call;
	host.calls++;
	timer_set(&pending->timer, timer_now() + LATENCY_MS, answer_call);
}

static void close_provider(struct provider *provider UNUSED)
{
}

static struct provider *open_provider(json_t *server UNUSED)
{
	static const struct provider_ops ops = {
		.send = send_call,
		.cancel = cancel_call,
		.close = close_provider,
	};
	static struct provider provider = { &ops };

	return &provider;
}

static void let_pass(msec_t span)
{
	msec_t end = timer_now() + span;

	while (timer_next() <= end) {
		assert(host.steps_left > 0);
		host.steps_left--;
		timer_advance(msec_max(timer_next(), timer_now()));
		timer_fire_next();
	}
	timer_advance(end);
}

static void look(void *context UNUSED, struct secret *secret)
{
	struct secret_view view = secret_view(secret);

	assert(!view.lease || lease_view(view.lease).value);
}

/* Returns whether the engine took every record. Those that it refuses go, as in the daemon. */
static bool start_engine(uint64_t seed, bool cold, msec_t shift)
{
	static struct records records = { put_record, remove_record, sync_records };
	AUTO_JSON json_t *stored = json_copy(host.records);
	bool took_all = true;
	const char *name;
	json_t *record;

	host.engine = engine_new(&(struct engine_host){ .open_provider = open_provider,
							.records = &records,
							.instance = "daemon",
							.seed = seed });
	json_object_foreach(stored, name, record) {
		if (engine_restore(host.engine,
				   &(struct stored_record){ name, record, shift, cold }))
			continue;
		remove_record(&records, name);
		took_all = false;
	}
	return took_all;
}

static void stop_engine(void)
{
	engine_free(host.engine);
	timer_cancel(&host.sync);
	assert(host.calls == 0 && timer_next() == NEVER);
}

/* Whatever was restored, the task gets its secrets. It ends, if `ends`, or else is left running. */
static void serve_task(bool ends)
{
	AUTO_JSON json_t *server =
		json_pack("{s:s, s:[s]}", "provider", "vault", "addresses", "http://a");
	AUTO_JSON json_t *auth = json_pack("{s:s}", "method", "approle");
	struct owner_spec spec = {
		.id = "web",
		.task = "web",
		.sources[PROVIDER_VAULT] = { server, auth, false },
		.refresh_interval_ms = TTL_MS,
	};
	struct owner *owner = owner_open(host.engine, &spec, look, NULL);
	struct secret *secrets[ARRAY_LEN(paths)];

	for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
		AUTO_QUERY struct query query = { 0 };

		query_init(&query, PROVIDER_VAULT, QUERY_READ, paths[i], NULL);
		secrets[i] = secret_acquire(owner, &query, 0);
	}
	engine_resume(host.engine);
	let_pass(TTL_MS);
	owner_refresh(owner);
	owner_rotate(owner, false);
	let_pass(MINUTE);
	assert(!owner_request_pending(owner, NULL));
	json_decref(engine_servers_status(host.engine));
	for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
		assert(secret_view(secrets[i]).state == SECRET_FRESH);
		if (ends)
			secret_release(secrets[i]);
	}
	if (!ends)
		return;
	owner_close(owner);
	engine_revoke_logins(host.engine);
	let_pass(MINUTE);
	assert(!engine_busy(host.engine));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct err err;
	AUTO_JSON json_t *input = json_parse((const char *)data, size, &err);
	json_t *records = json_object_get(input, "records"), *record;
	AUTO_JSON json_t *named = host.records = json_object();
	const char *name;
	bool took_all;

	if (!json_is_object(records))
		return 0;
	/* A record's name is a file's, so it ends at a NUL. */
	json_object_foreach(records, name, record)
		json_object_set(named, name, record);
	host.grants = 0;
	host.steps_left = STEPS_PER_INPUT_BYTE * size;
	log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT);
	timer_advance(HOUR);

	start_engine(SEED, json_get_bool(input, "cold"), json_get_int(input, "shift", 0));
	serve_task(false);
	stop_engine();

	took_all = start_engine(SEED + 1, false, 0);
	assert(took_all);
	serve_task(true);
	stop_engine();
	return 0;
}
