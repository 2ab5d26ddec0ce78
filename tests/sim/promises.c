/* The promises, judged from what the model server knows and what readers would see. */
#include "tests/sim/sim.h"

#include <stdio.h>
#include <string.h>

/* After a fault: a probe, the backoffs of a login and of a fetch, and a restart. */
#define RECOVERY_MS (45 * SECOND)
/* Durations are told in whole seconds, and late. */
#define SLACK_MS (3 * SECOND / 2)

bool promises_calm_since(msec_t event)
{
	return timer_now() > msec_max(sim.troubled_until, event) + RECOVERY_MS;
}

/* The end that leasefs was last told of, which a lost reply leaves behind the real one. */
static msec_t told_end(const struct model_grant *grant)
{
	return grant->token ? msec_min(grant->told_end, grant->token->told_end) : grant->told_end;
}

static struct sim_task *task_of(const struct model_grant *lease)
{
	for (size_t i = 0; i < SIM_TASKS; i++)
		if (sim.tasks[i].role == lease->secret)
			return &sim.tasks[i];
	return NULL;
}

static bool needs_replacing(const struct sim_task *task, const struct model_grant *lease)
{
	msec_t limit = msec_min(lease->limit, lease->token->limit), now = timer_now();

	/* It was on its way when its task ended. */
	if (task->removed_at && lease->start <= task->removed_at + model.latency_ms / 2)
		return true;
	/* Its token met its limit while it was being minted, so it was never used. */
	if (task->shown.lease && task->shown.lease != lease &&
	    task->shown.lease->token == lease->token && limit == lease->token->limit &&
	    limit - now <= lease->token->ttl_ms)
		return true;
	return lease->number < task->excused_grants || !model_alive(lease) ||
	       told_end(lease) <= now + SLACK_MS ||
	       now + SLACK_MS >= lease->start + (limit - lease->start) / 2 ||
	       (!promises_calm_since(0) && told_end(lease) - now < lease->ttl_ms / 3);
}

void promises_check_mint(const struct model_grant *lease)
{
	struct sim_task *task = task_of(lease);
	struct model_grant *last;

	sim_trace("minted user-%u from %s", lease->number, lease->secret->path);
	events_maybe_crash_soon();
	if (!task)
		return;
	last = task->latest && task->latest->delivered ? task->latest : task->previous;
	if (last && !needs_replacing(task, last))
		sim_fail(1, "%s: user-%u was minted while user-%u was good", task->name,
			 lease->number, last->number);
	task->previous = last;
	task->latest = model.grants[lease->number];
}

/* NULL if the block has no value. */
static const char *read_file(const struct sim_task *task, const char *path)
{
	struct block_view block = task_block_at(task->task, path);
	const struct output_file *file = block.output ? output_find(block.output, path) : NULL;

	if (block.output && (!file || !file->data.len))
		sim_fail(2, "%s: %s is missing or empty", task->name, path);
	return file ? buf_str(&file->data) : NULL;
}

static struct model_grant *read_lease(const struct sim_task *task)
{
	const char *user = read_file(task, "db/username"), *rendered = read_file(task, "db.user");
	AUTO_BUF struct buf variables = { 0 };

	if (!user)
		return NULL;
	task_write_environ(task->task, &variables);
	if (!streq(user, str_after(buf_str(&variables), "PGUSER=")) ||
	    !streq(user, read_file(task, "db/password")) || (rendered && !streq(user, rendered)))
		sim_fail(1, "%s: the files and the environment name different users", task->name);
	return model_grant(user);
}

static void check_stored(const struct sim_task *task, const struct model_grant *lease)
{
	char id[32];

	snprintf(id, sizeof(id), "lease-%u\"", lease->number);
	if (!model_records_find(sim.store.disk, id) && told_end(lease) > timer_now() + SLACK_MS &&
	    model_alive(lease))
		sim_fail(1, "%s: user-%u is shown but not on the disk", task->name, lease->number);
}

static bool is_whole(const struct sim_task *task, const struct shown *shown)
{
	return shown->lease && shown->kv_version && read_file(task, "db.user") &&
	       (shown->certificate || !task->issuer) && (shown->child || !task->child_role);
}

struct shown promises_check_generation(const struct sim_task *task)
{
	const struct shown *last = &task->shown;
	const char *kv = read_file(task, "kv/key");
	struct shown next = {
		.generation = task_generation(task->task),
		.lease = read_lease(task),
		.certificate = model_grant(read_file(task, "tls/username")),
		.child = model_grant(read_file(task, "child/username")),
		.kv_version = kv ? (unsigned)strtoul(kv + 1, NULL, 10) : 0,
	};
	bool same = next.lease == last->lease && next.certificate == last->certificate &&
		    next.child == last->child && next.kv_version == last->kv_version;

	sim_trace("%s shows generation %llu: user-%d, v%u", task->name,
		  (unsigned long long)next.generation, next.lease ? (int)next.lease->number : -1,
		  next.kv_version);
	if (next.lease && next.lease != last->lease)
		check_stored(task, next.lease);
	if (!last->generation)
		return is_whole(task, &next) ? next : *last;
	if (!is_whole(task, &next))
		sim_fail(2, "%s: a file has gone", task->name);
	if (next.lease->number < last->lease->number || next.kv_version < last->kv_version)
		sim_fail(2, "%s: a file went back to an older value", task->name);
	if (!same && next.generation <= last->generation)
		sim_fail(2, "%s: a file changed within a generation", task->name);
	if (same && next.generation == last->generation + 1)
		sim_fail(4, "%s: a new generation, although no value differs", task->name);
	return next;
}

/* Between an answer and its rendering a file has neither, for a moment. */
static void check_waiting(struct sim_task *task)
{
	const struct task_spec *spec = task_spec(task->task);
	const char *silent = NULL;

	for (size_t i = 0; i < spec->block_count; i++) {
		struct block_view block = task_block(task->task, i);

		if (!block.output && !block.error)
			silent = block.spec->name;
		if (block.state == SECRET_MISSING &&
		    !(block.error && strstr(block.error, "kv/app")))
			sim_fail(5, "%s: the error does not name the missing secret", task->name);
	}
	if (!silent)
		task->explained_at = timer_now();
	else if (timer_now() >
		 msec_max(task->opened_at, task->explained_at) + spec->startup_timeout_ms)
		sim_fail(5, "%s: %s has neither a value nor a reason", task->name, silent);
}

static bool is_revoked(const struct model_grant *grant)
{
	return grant->revoked || (grant->token && grant->token->revoked);
}

/* An end can be known from what the server has said; a revocation only by asking, which takes time.
 */
static void check_fresh(const struct sim_task *task, const char *path)
{
	struct block_view block = task_block_at(task->task, path);
	const struct model_grant *grant = block.output ? model_grant(read_file(task, path)) : NULL;

	if (!grant || block.state != SECRET_FRESH || model_alive(grant))
		return;
	if (promises_calm_since(0) ||
	    (!is_revoked(grant) && model_end(grant) + SLACK_MS < timer_now()))
		sim_fail(9, "%s: user-%u is fresh, and ended %lld ms ago", task->name,
			 grant->number, (long long)(timer_now() - model_end(grant)));
}

static void check_task(struct sim_task *task)
{
	const struct shown *running = &task->running;

	if (task->task && !task->shown.generation)
		check_waiting(task);
	if (task->task && task->shown.generation) {
		check_fresh(task, "db/username");
		check_fresh(task, "tls/username");
		check_fresh(task, "child/username");
	}
	if (!promises_calm_since(0))
		return;
	if (running->lease && !model_alive(running->lease))
		sim_fail(3, "%s runs as user-%u, which ended %lld ms ago", task->name,
			 running->lease->number,
			 (long long)(timer_now() - model_end(running->lease)));
	if (task->shown.certificate && !model_alive(task->shown.certificate))
		sim_fail(3, "%s shows an expired certificate", task->name);
	if (!task->task || !promises_calm_since(task->opened_at))
		return;
	if (!running->lease)
		sim_fail(5, "%s has not started, although its secrets exist", task->name);
	if (task_state(task->task) == SECRET_EXPIRED)
		sim_fail(3, "%s: a lease has ended before it was replaced", task->name);
	if (task_state(task->task) != SECRET_FRESH)
		sim_fail(4, "%s is still %s", task->name,
			 secret_state_name(task_state(task->task)));
	if (task->shown.kv_version != sim.kv->version &&
	    promises_calm_since(sim.kv_changed_at + sim.refresh_ms))
		sim_fail(4, "%s has missed a change", task->name);
}

static void check_debts(void)
{
	for (size_t i = sim.due_end_count; i-- > 0;) {
		const struct due_end *due = &sim.due_ends[i];

		if (!promises_calm_since(due->since))
			continue;
		if (due->grant->delivered && model_alive(due->grant) &&
		    told_end(due->grant) > timer_now() + SLACK_MS)
			sim_fail(8, "%s-%u has outlived its task",
				 due->grant->secret ? "user" : "token", due->grant->number);
		sim.due_ends[i] = sim.due_ends[--sim.due_end_count];
	}
}

void promises_check_step(void)
{
	for (size_t i = 0; i < SIM_TASKS; i++)
		if (sim.tasks[i].exists)
			check_task(&sim.tasks[i]);
	shape_check();
	replicas_check();
	check_debts();
}

void promises_note_end(const struct sim_task *task)
{
	for (size_t i = task->first_grant; i < model.grant_count; i++) {
		struct model_grant *grant = model.grants[i];
		bool own_token =
			task->own_login && streq(json_get_str(grant->auth, "role"), task->name);
		bool lease = grant->secret &&
			     (grant->secret == task->role || grant->secret == task->child_role) &&
			     (task->own_login || !model.revoke_denied);

		if (model_alive(grant) && (own_token || lease))
			*PUSH(sim.due_ends, sim.due_end_count) =
				(struct due_end){ grant, timer_now() };
	}
}

/* What had not reached the disk is as if its reply had been lost. */
void promises_note_cold_crash(void)
{
	msec_t recent = timer_now() - MODEL_FLUSH_MS;

	for (size_t i = 0; i < model.grant_count; i++) {
		struct model_grant *grant = model.grants[i];

		if (grant->told_at >= recent)
			grant->told_end = msec_min(grant->told_before, grant->told_end);
		if (grant->revoked && grant->end >= recent - model.latency_ms)
			events_disturb(timer_now() + sim.ttl_ms);
	}
	/* The disk never heard that the task ended, so its namesake carries on where it was. */
	for (size_t i = sim.due_end_count; i-- > 0;)
		if (sim.due_ends[i].since >= recent)
			sim.due_ends[i] = sim.due_ends[--sim.due_end_count];
}

void promises_check_end(void)
{
	const char *name;
	json_t *record;

	if (engine_busy(sim.engine))
		sim_fail(8, "revocations are still due");
	json_object_foreach(sim.store.disk, name, record)
		sim_fail(8, "the record %s is left behind", name);
}
