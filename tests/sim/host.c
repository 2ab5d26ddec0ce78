/* What surrounds the tasks in the daemon: a worker that can crash, a publisher, and notifiers. */
#include "tests/sim/sim.h"

#include <string.h>

#define NOTIFIER_PID 100
#define SPLAY_MS (5 * SECOND)
#define KILL_TIMEOUT_MS (5 * SECOND)
#define RESTART_MARGIN_MS 200

static void run_jobs(struct timer *timer UNUSED)
{
	struct job *job;

	while ((job = TAILQ_FIRST(&sim.jobs))) {
		TAILQ_REMOVE(&sim.jobs, job, link);
		job->run(job);
		job->done(job);
	}
}

static void compute(struct job *job)
{
	TAILQ_INSERT_TAIL(&sim.jobs, job, link);
	if (!timer_pending(&sim.compute))
		timer_set(&sim.compute, timer_now() + sim_random(4), run_jobs);
}

/* Starts the process, or restarts it, on the generation that is shown. */
static void notifier_act(struct timer *timer)
{
	struct sim_task *task = container_of(timer, struct sim_task, notifier);

	if (!task->task || !task->shown.generation ||
	    (!task->running.lease && !task_ready(task->task)))
		return;
	if (task_pin(task->task, task->shown.generation, NOTIFIER_PID) != 0)
		sim_fail(2, "%s: the generation that is shown cannot be pinned", task->name);
	if (task->pin)
		task_unpin(task->task, task->pin, NOTIFIER_PID);
	task->pin = task->shown.generation;
	task->running = task->shown;
	timer_cancel(timer);
	sim_trace("%s runs on generation %llu, as user-%u", task->name,
		  (unsigned long long)task->pin, task->running.lease->number);
}

/* Like the real notifier, it knows the end of its lease only from the task's status. */
static msec_t environment_end(const struct sim_task *task)
{
	AUTO_JSON json_t *status = task_status(task->task);
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(status, "generations"), i, entry)
		if (json_get_int(entry, "generation", 0) == (int64_t)task->pin)
			return json_get_int(entry, "environment_ends_boot_ms", NEVER);
	return timer_now();
}

static void notifier_look(struct sim_task *task)
{
	msec_t now = timer_now(), at = now;

	if (!task->shown.generation || task->pin == task->shown.generation)
		return;
	if (task->pin) {
		at = timer_pending(&task->notifier) ? timer_at(&task->notifier)
						    : now + sim_random(SPLAY_MS + KILL_TIMEOUT_MS);
		at = msec_max(now, msec_min(at, environment_end(task) - RESTART_MARGIN_MS));
	}
	timer_set(&task->notifier, at, notifier_act);
}

static void on_renamed(struct timer *timer)
{
	struct sim_task *task = container_of(timer, struct sim_task, publisher);

	task->shown = promises_check_generation(task);
	task_published(task->task);
}

static void on_publish(struct task_observer *observer)
{
	struct sim_task *task = container_of(observer, struct sim_task, observer);

	timer_set(&task->publisher, timer_now() + 1 + sim_random(3), on_renamed);
}

static void on_retire(struct task_observer *observer, uint64_t generation)
{
	const struct sim_task *task = container_of(observer, struct sim_task, observer);

	if (generation == task->pin || generation == task->shown.generation)
		sim_fail(2, "%s: a generation in use was taken away", task->name);
}

static void on_changed(struct task_observer *observer)
{
	notifier_look(container_of(observer, struct sim_task, observer));
}

static struct task_setup setup_of(const struct sim_task *task)
{
	struct err err;
	struct task_spec *spec = task_spec_decode(task->json, &err);

	if (!spec)
		sim_fail(0, "%s: %s", task->name, err.text);
	return (struct task_setup){ spec, sim.sources };
}

static void open_task(struct sim_task *task, bool cold)
{
	AUTO_FREE char *name = task_record_name(task->name);
	AUTO_JSON json_t *record = model_records_read_back(json_object_get(sim.store.memory, name));
	struct stored_record stored = { name, record, 0, cold };
	struct task_setup setup = setup_of(task);

	task->observer = (struct task_observer){ on_publish, on_retire, on_changed };
	task->opened_at = timer_now();
	task->task =
		task_open(&sim.host, task->name, &setup, record ? &stored : NULL, &task->observer);
	if (task->shown.generation)
		task_adopt_generation(task->task, task->shown.generation);
	if (!task->pin)
		return;
	task_adopt_generation(task->task, task->pin);
	if (task_pin(task->task, task->pin, NOTIFIER_PID) != 0)
		sim_fail(1, "%s: a crash lost a pinned generation", task->name);
}

void host_start(bool cold)
{
	struct engine_host host = {
		.open_provider = model_open,
		.records = &sim.store.records,
		.instance = "daemon",
		.seed = (uint64_t)sim_random(NEVER),
	};

	sim.engine = engine_new(&host);
	sim.host = (struct task_host){ .engine = sim.engine,
				       .records = &sim.store.records,
				       .compute = compute,
				       .cluster = &replicas_cluster };
	model_records_restore(&sim.store, sim.engine, cold, 0);
	for (size_t i = 0; i < SIM_TASKS; i++) {
		AUTO_FREE char *name = task_record_name(sim.tasks[i].name);

		if (sim.tasks[i].exists)
			open_task(&sim.tasks[i], cold);
		else
			sim.store.records.remove(&sim.store.records, name);
	}
	shape_open(cold);
	replicas_open(cold);
	engine_resume(sim.engine);
}

static void leave(struct sim_task *task)
{
	task->task = NULL;
	timer_cancel(&task->publisher);
	timer_cancel(&task->notifier);
}

void host_crash(bool cold)
{
	for (size_t i = 0; i < SIM_TASKS; i++) {
		struct sim_task *task = &sim.tasks[i];

		if (task->task)
			task_abandon(task->task);
		leave(task);
		if (cold) {
			task->pin = 0;
			task->shown = (struct shown){ 0 };
		}
	}
	shape_leave(false);
	replicas_leave(cold, false);
	memset(sim.crowd, 0, sizeof(sim.crowd));
	timer_cancel(&sim.dispersal);
	timer_cancel(&sim.compute);
	run_jobs(NULL);
	engine_free(sim.engine);
	sim.engine = sim.store.engine = NULL;
	if (cold) {
		model_records_lose_memory(&sim.store);
		promises_note_cold_crash();
	}
}

void host_add_task(struct sim_task *task)
{
	task->exists = true;
	task->first_grant = task->excused_grants = model.grant_count;
	open_task(task, false);
}

void host_remove_task(struct sim_task *task)
{
	task_close(task->task);
	leave(task);
	task->exists = false;
	task->removed_at = timer_now();
	task->pin = 0;
	task->shown = task->running = (struct shown){ 0 };
	promises_note_end(task);
}

void host_reload(struct sim_task *task)
{
	struct task_setup setup = setup_of(task);

	task_update(task->task, &setup);
	task_retry(task->task);
}

static void ignore(void *context UNUSED, struct secret *secret UNUSED)
{
}

void host_disperse_crowd(struct timer *timer UNUSED)
{
	timer_cancel(&sim.dispersal);
	for (size_t i = 0; i < SIM_CROWD && sim.crowd[i]; i++) {
		secret_release(sim.crowd_secrets[i]);
		owner_close(sim.crowd[i]);
		sim.crowd[i] = NULL;
	}
}

void host_gather_crowd(msec_t until)
{
	AUTO_QUERY struct query query = { 0 };

	query_init(&query, PROVIDER_VAULT, QUERY_READ, sim.crowded->path, NULL);
	for (size_t i = 0; i < SIM_CROWD && !sim.crowd[i]; i++) {
		AUTO_FREE char *id = xasprintf("crowd-%zu", i);
		struct owner_spec spec = { .id = id, .task = id };

		spec.sources[PROVIDER_VAULT] = sim.sources[PROVIDER_VAULT];
		sim.crowd[i] = owner_open(sim.engine, &spec, ignore, NULL);
		sim.crowd_secrets[i] = secret_acquire(sim.crowd[i], &query, 0);
	}
	timer_set(&sim.dispersal, until, host_disperse_crowd);
}
