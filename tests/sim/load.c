/*
 * The requests that many hosts put on one server. The model has no limit to its capacity, so hosts
 * do not affect each other: they are run one after another, and their requests added up by second.
 */
#include "tests/sim/sim.h"

#include <stdio.h>

#define TASKS 100
#define START_WITHIN_MS (30 * MINUTE)
#define REST_FROM_MS (30 * MINUTE)
#define SEALED_AT_MS (60 * MINUTE)
#define AFTERMATH_MS (4 * MINUTE)
/* A lease can be saved if it has this long left: a probe takes a second to find the server back. */
#define SAVABLE_WITH_MS (2 * SECOND)

static unsigned *per_second, ended, lost;
static msec_t unsealed_at;

static void count(const struct call *call UNUSED)
{
	per_second[timer_now() / SECOND]++;
}

static void ignore(void *context UNUSED, struct secret *secret UNUSED)
{
}

static void run_until(msec_t end)
{
	while (timer_next() <= end) {
		timer_advance(msec_max(timer_next(), timer_now()));
		timer_fire_next();
	}
	timer_advance(end);
}

static void acquire(struct owner *owner, const char *path)
{
	AUTO_QUERY struct query query = { 0 };

	query_init(&query, PROVIDER_VAULT, QUERY_READ, path, NULL);
	secret_acquire(owner, &query, 0);
}

static void add_task(struct engine *engine, unsigned number)
{
	AUTO_FREE char *path = xasprintf("kv/task-%u", number);
	struct owner_spec spec = { .id = path, .task = path, .refresh_interval_ms = MINUTE };
	struct owner *owner;

	spec.sources[PROVIDER_VAULT] = sim.sources[PROVIDER_VAULT];
	owner = owner_open(engine, &spec, ignore, NULL);
	model_add(path, MODEL_KV, 0, 0);
	acquire(owner, path);
	acquire(owner, "kv/common");
	acquire(owner, "database/creds/app");
}

/* Of the first `grants`, the leases that end from `from` on and before `to`. */
static unsigned leases_ending(size_t grants, msec_t from, msec_t to)
{
	unsigned leases = 0;

	for (size_t i = 0; i < grants; i++)
		leases += model.grants[i]->secret && model_end(model.grants[i]) >= from &&
			  model_end(model.grants[i]) < to;
	return leases;
}

static void run_host(uint64_t seed)
{
	struct engine_host host = { model_open, &sim.store.records, NULL, "daemon", false, seed };
	size_t grants;

	timer_advance(SECOND + sim_random(START_WITHIN_MS - MINUTE));
	model_reset();
	model.token_ttl_ms = HOUR;
	model.on_call = count;
	model_add("kv/common", MODEL_KV, 0, 0);
	model_add("database/creds/app", MODEL_DATABASE, HOUR, DAY);
	model_records_init(&sim.store);
	sim.store.engine = engine_new(&host);
	for (unsigned i = 0; i < TASKS; i++)
		add_task(sim.store.engine, i);
	run_until(SEALED_AT_MS);
	model.sealed = true;
	run_until(unsealed_at);
	model.sealed = false;
	grants = model.grant_count;
	run_until(unsealed_at + AFTERMATH_MS);
	ended += leases_ending(grants, SEALED_AT_MS, unsealed_at + SAVABLE_WITH_MS);
	lost += leases_ending(grants, unsealed_at + SAVABLE_WITH_MS, timer_now());
	engine_free(sim.store.engine);
	model_records_free(&sim.store);
}

static void print_rate(const char *when, msec_t from, msec_t to)
{
	unsigned long total = 0, peak = 0;

	for (msec_t second = from / SECOND; second < to / SECOND; second++) {
		total += per_second[second];
		peak = per_second[second] > peak ? per_second[second] : peak;
	}
	printf("%-36s %8lu %8lu\n", when, total / (unsigned long)((to - from) / SECOND), peak);
}

void load_report(unsigned hosts, msec_t sealed_ms)
{
	unsealed_at = SEALED_AT_MS + sealed_ms;
	per_second = xcalloc((size_t)((unsealed_at + AFTERMATH_MS) / SECOND + 1), sizeof(unsigned));
	for (unsigned i = 0; i < hosts; i++)
		run_host(i + 1);
	model_reset();
	printf("%-36s %8s %8s\n", "Requests a second", "mean", "peak");
	print_rate("At rest", REST_FROM_MS, SEALED_AT_MS);
	print_rate("Sealed", SEALED_AT_MS + 10 * SECOND, unsealed_at);
	print_rate("The first 45 s after the unseal", unsealed_at, unsealed_at + 45 * SECOND);
	print_rate("From then to 4 minutes", unsealed_at + 45 * SECOND, unsealed_at + AFTERMATH_MS);
	printf("\nLeases that ended under the seal: %u\nLeases lost after it: %u\n", ended, lost);
	free(per_second);
}
