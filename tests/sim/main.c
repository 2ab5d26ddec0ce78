/*
 * sim TASKS.hcl days N [FIRST]   runs seeds from FIRST on, until N days have been simulated
 * sim TASKS.hcl seed N           runs one seed, and tells all that happens
 * sim TASKS.hcl load HOSTS [M]   prints the request rates of so many hosts, around a seal of M
 * minutes
 */
#include "backend/base/log.h"
#include "mount/config/config.h"
#include "tests/sim/sim.h"

#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>

#define TTLS_PER_RUN 100
#define MOST_STEPS_PER_MS 10000

struct sim sim;

static unsigned long steps, grants;

msec_t sim_random(msec_t bound)
{
	sim.random = sim.random * 6364136223846793005U + 1442695040888963407U;
	return (msec_t)((sim.random ^ (sim.random >> 29)) * 0xbf58476d1ce4e5b9 >> 3) % bound;
}

void sim_trace(const char *format, ...)
{
	va_list args;

	if (!sim.verbose)
		return;
	printf("%12.3f  ", (double)timer_now() / SECOND);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void sim_fail(int promise, const char *format, ...)
{
	va_list args;

	printf("seed %llu, at %.3f s: promise %d is broken: ", (unsigned long long)sim.seed,
	       (double)timer_now() / SECOND, promise);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	printf("\nto see how: make sim-seed SEED=%llu\n", (unsigned long long)sim.seed);
	fflush(stdout);
	_Exit(1);
}

static void trace_log(const char *line, size_t len)
{
	sim_trace("%.*s", (int)len - 1, line);
}

static void trace_call(const struct call *call)
{
	static const char *const names[] = { "login", "token renewal", "token revocation",
					     "fetch", "renewal",       "revocation",
					     "probe", "confirmation" };

	if (call->op != CALL_PROBE)
		sim_trace("  %s %s %s", names[call->op], call->token ? call->token : "",
			  call->lease_id ? call->lease_id
			  : call->query  ? call->query->path
					 : "");
}

static void run_until(msec_t end)
{
	for (unsigned at_once = 0; timer_next() <= end; steps++) {
		at_once = timer_next() > timer_now() ? 0 : at_once + 1;
		if (at_once > MOST_STEPS_PER_MS)
			sim_fail(5, "time stands still");
		timer_advance(msec_max(timer_next(), timer_now()));
		promises_check_step();
		timer_fire_next();
	}
	timer_advance(end);
	promises_check_step();
}

static void choose_lifetimes(void)
{
	static const msec_t ttls[] = {
		6 * SECOND, 6 * SECOND, 20 * SECOND, MINUTE, HOUR, 6 * HOUR
	};
	msec_t ttl = ttls[sim_random(ARRAY_LEN(ttls))];

	sim.ttl_ms = ttl;
	sim.refresh_ms = msec_max(ttl, 10 * SECOND);
	model.latency_ms = 2 + 2 * sim_random(25);
	model.lag_ms = sim_random(4) ? 0 : sim_random(300);
	model.watchable = sim_random(4) == 0;
	model.revoke_denied = sim_random(5) == 0;
	/* Tokens that last for ever, that can be renewed for ever, and that end before a lease. */
	model.token_ttl_ms = sim_random(8) ? ttl * (1 + sim_random(3)) : 0;
	model.token_max_ttl_ms = model.token_ttl_ms * sim_random(4);
	sim_trace("leases last %lld s, tokens %lld s and at most %lld s", (long long)ttl / SECOND,
		  (long long)model.token_ttl_ms / SECOND,
		  (long long)model.token_max_ttl_ms / SECOND);
}

static void set_up_task(struct sim_task *task, json_t *json)
{
	AUTO_FREE char *role = NULL;

	task->json = json;
	task->name = json_get_str(json, "name");
	role = xasprintf("database/creds/%s", task->name);
	task->role = model_add(role, MODEL_DATABASE, sim.ttl_ms, sim.ttl_ms * sim_random(7));
	json_object_set_new(json, "refresh_interval_ms", json_integer(sim.refresh_ms));
	if (streq(task->name, "job"))
		task->child_role = model_add("auth/token/create", MODEL_TOKEN, 20 * sim.ttl_ms, 0);
	if (!streq(task->name, "api"))
		return;
	task->issuer = model_add("pki/issue/api", MODEL_CERTIFICATE, 4 * sim.ttl_ms, 0);
	task->own_login = true;
	json_object_set_new(json, "auth",
			    json_pack("{s:{s:s, s:s, s:s}}", "vault", "method", "jwt", "role",
				      "api", "value", "a.b.c"));
}

/* Returns the time simulated. */
static msec_t run_seed(const json_t *tasks, uint64_t seed, bool verbose)
{
	struct source vault = sim.sources[PROVIDER_VAULT];

	sim = (struct sim){ .seed = seed, .random = seed, .verbose = verbose };
	sim.sources[PROVIDER_VAULT] = vault;
	TAILQ_INIT(&sim.jobs);
	timer_advance(SECOND);
	model_reset();
	model.on_mint = promises_check_mint;
	model.on_call = verbose ? trace_call : NULL;
	model_records_init(&sim.store);
	choose_lifetimes();
	sim.kv = model_add("kv/app", MODEL_KV, 0, 0);
	for (size_t i = 0; i < SIM_TASKS; i++) {
		set_up_task(&sim.tasks[i], json_array_get(tasks, i));
		sim.tasks[i].exists = true;
	}
	sim.crowded = model_add("crowded/creds/app", MODEL_DATABASE, sim.ttl_ms, 0);
	shape_set_up(json_array_get(tasks, SIM_TASKS), json_array_get(tasks, SIM_TASKS + 1));
	/* They double the cost of a run. */
	if (sim_random(3) == 0)
		replicas_set_up(json_array_get(tasks, SIM_TASKS + 2));
	host_start(true);
	events_start();
	run_until(TTLS_PER_RUN * sim.ttl_ms + 10 * MINUTE);

	events_stop();
	for (size_t i = 0; i < SIM_TASKS; i++)
		if (sim.tasks[i].exists)
			host_remove_task(&sim.tasks[i]);
	shape_leave(true);
	replicas_leave(true, true);
	host_disperse_crowd(NULL);
	engine_revoke_logins(sim.engine);
	run_until(msec_max(timer_now(), sim.troubled_until) + MINUTE);
	promises_check_end();
	host_crash(false);
	model_records_free(&sim.store);
	free(sim.due_ends);
	grants += model.grant_count;
	model_reset();
	return timer_now();
}

static void run_days(const json_t *tasks, msec_t days, uint64_t first)
{
	uint64_t seed = first;
	msec_t total = 0;

	while (total < days * DAY)
		total += run_seed(tasks, seed++, false);
	printf("%lld days, seeds %llu to %llu, %lu steps, %lu leases and tokens: the promises "
	       "hold\n",
	       (long long)(total / DAY), (unsigned long long)first, (unsigned long long)seed - 1,
	       steps, grants);
}

int main(int argc, char **argv)
{
	const struct config_context context = {
		.environment = (char *const[]){ "VAULT_ADDR=http://model.invalid",
						"VAULT_TOKEN=unused", NULL },
	};
	AUTO_JSON json_t *config = NULL;
	const json_t *tasks, *vault;
	struct err err = {
		.text = "usage: sim TASKS.hcl days N [FIRST] | seed N | load HOSTS [MINUTES]"
	};
	uint64_t number;

	if (argc < 4 || sodium_init() < 0 ||
	    !(config = config_load((const char *const *)argv + 1, 1, &context, &err))) {
		fprintf(stderr, "%s\n", err.text);
		return 2;
	}
	tasks = json_object_get(config, "tasks");
	vault = json_object_get(json_object_get(config, "sources"), "vault");
	sim.sources[PROVIDER_VAULT] = (struct source){ json_object_get(vault, "server"),
						       json_object_get(vault, "auth"), false };
	log_set_sink(trace_log);
	number = strtoull(argv[3], NULL, 10);
	if (streq(argv[2], "load"))
		load_report((unsigned)number,
			    (argc > 4 ? strtoll(argv[4], NULL, 10) : 10) * MINUTE);
	else if (streq(argv[2], "seed"))
		run_seed(tasks, number, true);
	else
		run_days(tasks, (msec_t)number, argc > 4 ? strtoull(argv[4], NULL, 10) : 1);
	return 0;
}
