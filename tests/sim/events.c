/* What happens to a host, drawn from the seed: faults, and the ordinary work of operators. */
#include "tests/sim/sim.h"

#define LONGEST_FAULT_MS (10 * MINUTE)

void events_disturb(msec_t until)
{
	sim.troubled_until = msec_max(sim.troubled_until, until);
}

static void repair(struct timer *timer UNUSED)
{
	sim_trace("all is repaired");
	model.sealed = model.frozen = model.losing_replies = model.probe_lies = false;
	model.database_down = model.login_refused = model.renewals_broken = false;
	if (sim.kv->refusal) {
		model_put(sim.kv);
		sim.kv_changed_at = timer_now();
	}
	/* A refused login is not repeated for a denial until somebody asks. */
	for (size_t i = 0; i < SIM_TASKS; i++)
		if (sim.tasks[i].task)
			task_retry(sim.tasks[i].task);
}

/* A fault lasts up to three TTLs, so that some leases outlive it and some do not. */
static void break_for_a_while(bool *knob)
{
	msec_t until = timer_now() + sim_random(msec_min(3 * sim.ttl_ms, LONGEST_FAULT_MS));

	if (knob)
		*knob = true;
	if (!timer_pending(&sim.repair) || timer_at(&sim.repair) < until)
		timer_set(&sim.repair, until, repair);
	events_disturb(until + model.timeout_ms);
}

static void revive(struct timer *timer UNUSED)
{
	sim_trace("the worker starts");
	host_start(sim.cold);
}

static void crash(bool cold)
{
	msec_t back = timer_now() + sim_random(cold ? 2 * sim.ttl_ms : 100);

	if (cold)
		events_disturb(back);
	sim.cold = cold;
	host_crash(cold);
	timer_set(&sim.revival, back, revive);
}

static void aftershock(struct timer *timer UNUSED)
{
	bool cold = sim_random(4) == 0;

	if (!sim.engine)
		return;
	sim_trace("a %s crash, at a bad moment", cold ? "cold" : "warm");
	crash(cold);
}

void events_maybe_crash_soon(void)
{
	if (timer_pending(&sim.events) && sim_random(12) == 0)
		timer_set(&sim.aftershock, timer_now() + sim_random(2 * model.latency_ms + 20),
			  aftershock);
}

static void seal(struct sim_task *task UNUSED)
{
	break_for_a_while(&model.sealed);
	model.probe_lies = sim_random(4) == 0;
}

static void freeze(struct sim_task *task UNUSED)
{
	break_for_a_while(&model.frozen);
}

static void lose_replies(struct sim_task *task UNUSED)
{
	break_for_a_while(&model.losing_replies);
}

static void stop_database(struct sim_task *task UNUSED)
{
	break_for_a_while(&model.database_down);
}

static void break_renewals(struct sim_task *task UNUSED)
{
	break_for_a_while(&model.renewals_broken);
}

static void refuse_logins(struct sim_task *task UNUSED)
{
	break_for_a_while(&model.login_refused);
}

static void delete_kv(struct sim_task *task UNUSED)
{
	sim.kv->refusal = sim_random(2) ? OUTCOME_MISSING : OUTCOME_DENIED;
	break_for_a_while(NULL);
}

/* Nobody is told: it shows at the next renewal, or at the latest when the lease was to end. */
static void revoke_lease(struct sim_task *task)
{
	if (!task->latest)
		return;
	model_revoke(sim_random(2) ? task->latest : task->latest->token);
	events_disturb(timer_now() + sim.ttl_ms);
}

static void crowd_a_path(struct sim_task *task UNUSED)
{
	sim.crowded->hung = sim_random(2);
	sim.crowded->throttled = !sim.crowded->hung;
	host_gather_crowd(timer_now() + sim_random(msec_min(20 * sim.ttl_ms, LONGEST_FAULT_MS)));
}

/* The secret moves to a policy that only new tokens carry, and the operator reloads. */
static void add_policy(struct sim_task *task UNUSED)
{
	sim.kv->granted_at = timer_now();
	break_for_a_while(NULL);
}

static void reshape(struct sim_task *task UNUSED)
{
	shape_change();
}

static void put_kv(struct sim_task *task UNUSED)
{
	model_put(sim.kv);
	sim.kv_changed_at = timer_now();
}

static void rotate(struct sim_task *task)
{
	bool now = sim_random(4) == 0;

	if (!task->task)
		return;
	if (now)
		events_disturb(timer_now());
	task->excused_grants = model.grant_count;
	task_rotate(task->task, NULL, now, NULL);
}

static void refresh(struct sim_task *task)
{
	if (task->task)
		task_refresh(task->task);
}

static void reload(struct sim_task *task)
{
	if (task->task)
		host_reload(task);
}

static void add_or_remove(struct sim_task *task)
{
	bool existed = task->exists;

	if (existed)
		host_remove_task(task);
	if (!existed || sim_random(2))
		host_add_task(task);
}

static void put_for_replicas(struct sim_task *task UNUSED)
{
	replicas_put(sim_random(2) ? sim.replicas.password : sim.replicas.conf, sim_random(2));
}

static struct replica *some_replica(void)
{
	sim.replicas.changed_at = timer_now();
	return &sim.replicas.all[sim_random(SIM_REPLICAS)];
}

static void rotate_replica(struct sim_task *task UNUSED)
{
	bool now = sim_random(4) == 0;

	if (now)
		events_disturb(timer_now());
	task_rotate(some_replica()->task, "db", now, NULL);
}

static void kill_notifier(struct sim_task *task UNUSED)
{
	struct replica *replica = some_replica();

	replica->bad_starts = 0;
	replica_kill_notifier(replica, timer_now() + sim_random(10 * SECOND));
}

static void keep_lock_away(struct sim_task *task UNUSED)
{
	replicas_keep_lock_away(timer_now() + sim_random(3 * sim.ttl_ms));
}

static void crash_warm(struct sim_task *task UNUSED)
{
	crash(false);
}

static void crash_cold(struct sim_task *task UNUSED)
{
	crash(true);
}

static void lose_record(struct sim_task *task)
{
	AUTO_FREE char *name = NULL;

	crash(true);
	name = xstrdup(model_records_find(sim.store.disk, task->role->path));
	if (!name)
		return;
	json_object_del(sim.store.memory, name);
	json_object_del(sim.store.disk, name);
	for (size_t i = 0; i < model.grant_count; i++)
		if (model.grants[i]->secret == task->role)
			model.grants[i]->told_end = 0;
}

static const struct event {
	const char *name;
	unsigned weight;
	void (*happen)(struct sim_task *task);
} events[] = {
	{ "Vault is sealed", 3, seal },
	{ "Vault is frozen", 1, freeze },
	{ "replies are lost", 2, lose_replies },
	{ "the database is down", 1, stop_database },
	{ "renewals fail", 1, break_renewals },
	{ "everything is killed, and a record is lost", 1, lose_record },
	{ "logins are refused", 1, refuse_logins },
	{ "the KV secret is deleted or denied", 1, delete_kv },
	{ "an operator revokes a lease or its token", 2, revoke_lease },
	{ "everything is killed", 2, crash_cold },
	{ "the worker is killed", 5, crash_warm },
	{ "the KV secret changes", 5, put_kv },
	{ "a crowd's path hangs, or is rate limited", 2, crowd_a_path },
	{ "a policy is added", 1, add_policy },
	{ "a reload changes a task's user, login, kind of block or source", 6, reshape },
	{ "rotate", 5, rotate },
	{ "refresh", 2, refresh },
	{ "reload", 2, reload },
	{ "a task is added, removed or both", 5, add_or_remove },
};

static const struct event events_of_replicas[] = {
	{ "the replicas get a good or a bad value", 4, put_for_replicas },
	{ "a replica's lease is rotated", 1, rotate_replica },
	{ "a replica's notifier is killed", 2, kill_notifier },
	{ "another host has the replicas' lock, or Nomad is down", 1, keep_lock_away },
};

static const struct event *pick(const struct event *from, size_t count)
{
	msec_t total = 0, draw;
	size_t i = 0;

	for (size_t j = 0; j < count; j++)
		total += from[j].weight;
	for (draw = sim_random(total); draw >= from[i].weight; i++)
		draw -= from[i].weight;
	return &from[i];
}

static void happen(struct timer *timer)
{
	const struct event *event =
		sim.replicas.json && sim_random(2)
			? pick(events_of_replicas, ARRAY_LEN(events_of_replicas))
			: pick(events, ARRAY_LEN(events));
	struct sim_task *task = &sim.tasks[sim_random(SIM_TASKS)];
	/* Events come in bursts, with calm between them in which the promises hold in full. */
	msec_t calm = 8 * sim.ttl_ms + 3 * MINUTE;

	timer_set(timer, timer_now() + sim_random(sim_random(2) ? calm : 2 * SECOND), happen);
	if (!sim.engine)
		return;
	sim_trace("event: %s (%s)", event->name, task->name);
	event->happen(task);
	events_maybe_crash_soon();
}

void events_start(void)
{
	timer_set(&sim.events, timer_now() + sim_random(4 * sim.ttl_ms), happen);
}

void events_stop(void)
{
	timer_cancel(&sim.events);
	timer_cancel(&sim.aftershock);
	timer_cancel(&sim.repair);
	repair(NULL);
	if (!sim.engine) {
		timer_cancel(&sim.revival);
		revive(NULL);
	}
}
