/* What the notifier does in each phase of its task's life. */
#include "backend/base/log.h"
#include "backend/base/signals.h"
#include "mount/notify/keep_pid.h"
#include "mount/notify/notifier.h"
#include "mount/notify/places.h"
#include "mount/notify/program.h"
#include "mount/notify/shared_variables.h"

#include <errno.h>
#include <signal.h>
#include <sys/random.h>
#include <unistd.h>

#define DEFAULT_STARTUP_TIMEOUT_MS (30 * SECOND)
#define DEFAULT_KILL_TIMEOUT_MS (5 * SECOND)
#define SHORTEST_LOOK_MS 250
#define RESTART_COMMAND_TIMEOUT_MS (2 * MINUTE)
#define PLACE_RETRY_MS SECOND
#define LAST_RESTART_RETRY_MS (30 * SECOND)

static struct notifier *const self = &notifier;

static const char *name(void)
{
	return dirwatch_name(&self->dir);
}

static int64_t setting(const char *key, int64_t fallback, int64_t most)
{
	int64_t value = json_get_int(self->dir.latest->manifest, key, -1);

	return value >= 0 && value <= most ? value : fallback;
}

static int kill_signal(void)
{
	int signal = (int)setting("kill_signal", 0, NSIG - 1);

	return signal ? signal : SIGTERM;
}

static void stop(void)
{
	delivery_clear(&self->delivery);
	target_stop(&self->target, kill_signal());
	notifier_enter(PHASE_STOPPING);
}

static void give_up(void)
{
	self->ending = true;
	self->exit_code = NOTIFY_EXIT_FAILURE;
	stop();
}

static void forget_change(void)
{
	json_decref(self->causes);
	self->causes = NULL;
}

static const char *obstacle(void)
{
	return self->command->obstacle ? self->command->obstacle() : NULL;
}

/* Whether the links and copies show the latest generation. Before the start, a failure is the end.
 */
static bool place_files(void)
{
	struct err err;
	int result;

	if (self->placed == self->dir.latest || self->command->exec)
		return true;
	if (obstacle() || !notifier_due(self->place_again_at))
		return false;
	result = places_update(self->command, self->dir.latest, &err);
	if (result == 0) {
		pinned_set(&self->placed, self->dir.latest);
		self->place_again_at = 0;
	} else if (result < 0 && self->phase == PHASE_WAITING) {
		log_error("task %s: %s", name(), err.text);
		notifier_finish(NOTIFY_EXIT_FAILURE);
	} else if (result < 0) {
		if (!self->place_again_at)
			log_warn("task %s: %s; trying again", name(), err.text);
		notifier_due(self->place_again_at = timer_now() + PLACE_RETRY_MS);
	}
	return result == 0;
}

static void share_variables(void)
{
	if (self->command->share_variables && self->shared != self->dir.latest) {
		shared_variables_put(&self->dir.latest->variables, self->command->dir);
		pinned_set(&self->shared, self->dir.latest);
	}
}

/* A process now runs on `pinned`. */
static void run_on(struct pinned *pinned)
{
	json_object_clear(self->known);
	plan_commit(self->known, pinned->manifest, true);
	pinned_set(&self->environment, pinned);
	pinned_set(&self->acted, pinned);
	forget_change();
	notifier_enter(PHASE_RUNNING);
}

static bool can_restart(void)
{
	return self->command->argv || self->command->restart_command || self->command->keep_pid;
}

static void start(void)
{
	const char *restarting = plan_restarting_file(self->dir.latest->manifest);
	struct err err;

	if (self->command->exec)
		program_execute(self->command, self->command->argv, &self->dir.latest->variables);
	if (self->command->keep_pid)
		keep_pid_release(&self->dir.latest->variables);
	if (target_is_foreign(&self->target) && !can_restart() && restarting) {
		log_error("task %s: %s has change_mode \"restart\", which needs --restart-command",
			  name(), restarting);
		notifier_finish(NOTIFY_EXIT_USAGE);
	} else if (self->command->argv &&
		   target_start(&self->target, &self->dir.latest->variables, &err) < 0) {
		log_error("%s", err.text);
		notifier_finish(NOTIFY_EXIT_FAILURE);
	} else {
		run_on(self->dir.latest);
		share_variables();
	}
}

/*
 * Whether the files have caught up with a status that says ready. Later generations are not waited
 * for, or a secret that never rests would put the start off for ever.
 */
static bool can_start(void)
{
	int64_t announced = json_get_int(self->dir.status, "generation", 0);

	if (!dirwatch_ready(&self->dir)) {
		self->ready_generation = INT64_MAX;
		return false;
	}
	if (announced < self->ready_generation)
		self->ready_generation = announced;
	return self->dir.latest->generation >= self->ready_generation;
}

static bool followed_pid_has_ended(void)
{
	return self->command->pid && !self->replaced && !target_alive(&self->target);
}

static void run_first_scripts(void)
{
	CLEANUP(plan_free) struct plan plan = plan_first(self->acted->manifest);

	delivery_add(&self->delivery, &plan, self->acted);
}

static void time_out(msec_t timeout_ms)
{
	char text[CLOCK_TEXT_SIZE];

	clock_format_duration(timeout_ms, text);
	dirwatch_look(&self->dir);
	if (obstacle()) {
		log_error("the task is not registered after %s: %s", text, obstacle());
	} else {
		log_error("task %s is not ready after %s:", name(), text);
		dirwatch_log_lacking(&self->dir);
	}
	notifier_finish(NOTIFY_EXIT_FAILURE);
}

static void keep_waiting(void)
{
	bool explain = notifier_time_to_explain();

	if (explain && obstacle())
		log_info("waiting to register the task: %s", obstacle());
	else if (explain)
		dirwatch_log_waiting(&self->dir);
	/* These reads also tell the daemon that somebody is waiting. */
	dirwatch_look_by(&self->dir, timer_now() + SECOND / 2);
}

void step_waiting(void)
{
	msec_t timeout_ms = self->command->timeout_ms;

	if (!timeout_ms)
		timeout_ms = msec_min(json_get_int(self->dir.status, "startup_timeout_ms",
						   DEFAULT_STARTUP_TIMEOUT_MS),
				      NEVER / 2);
	if (followed_pid_has_ended()) {
		notifier_finish(EXIT_SUCCESS);
	} else if (!obstacle() && can_start() && place_files()) {
		start();
		if (self->phase == PHASE_RUNNING)
			run_first_scripts();
	} else if (self->phase != PHASE_WAITING) {
		return;
	} else if (self->dir.lost_since != NEVER && self->dir.trouble.code == EPROTONOSUPPORT) {
		log_error("%s", self->dir.trouble.text);
		notifier_finish(NOTIFY_EXIT_FAILURE);
	} else if (notifier_due(self->phase_since + timeout_ms - msec_min(timeout_ms / 20, 200))) {
		/* A little early, so that the exit too falls within the timeout. */
		time_out(timeout_ms);
	} else {
		keep_waiting();
	}
}

/* A renewal is no event, so a lease's end is read again as it comes nearer. */
static void keep_track_of(msec_t end)
{
	msec_t left = end - timer_now();

	if (end < NEVER && left > 0)
		dirwatch_look_by(&self->dir, timer_now() + msec_max(left / 4, SHORTEST_LOOK_MS));
}

/* Logs why the task must not run on, if that is so. */
static bool must_give_up(void)
{
	const json_t *withheld = dirwatch_withheld(&self->dir);
	const char *error = json_get_str(withheld, "error");
	bool lost =
		self->dir.lost_since != NEVER && notifier_due(self->dir.lost_since + PATIENCE_MS);

	if (withheld) {
		log_error("task %s: stopping, because %s is withheld past max_stale%s%s", name(),
			  json_get_str(withheld, "path"), error ? ": " : "", error ? error : "");
		return true;
	}
	if (lost && notifier_due(self->environment->environment_ends)) {
		log_error("task %s: stopping, because a lease in its environment has ended and its "
			  "directory is lost: %s",
			  name(), self->dir.trouble.text);
		return true;
	}
	if (lost && !self->told_lost)
		log_warn("task %s runs on without its directory: %s", name(),
			 self->dir.trouble.text);
	else if (!lost && self->told_lost)
		log_info("task %s has its directory again", name());
	self->told_lost = lost;
	return false;
}

/* An end that the newest generation shares is that of a lease which no action would replace. */
static msec_t replaced_lease_end(bool restart)
{
	const struct pinned *latest = self->dir.latest;
	msec_t end = self->acted->ends != latest->ends ? self->acted->ends : NEVER;

	if (restart && self->environment->environment_ends != latest->environment_ends)
		end = msec_min(end, self->environment->environment_ends);
	return end;
}

static void update_times(bool restart)
{
	self->times.kill_timeout_ms =
		setting("kill_timeout_ms", DEFAULT_KILL_TIMEOUT_MS, NEVER / 2);
	self->times.lease_end = self->ending ? NEVER : replaced_lease_end(restart);
	/* The end can move either way meanwhile. */
	if (self->acted->ends < NEVER || self->environment->environment_ends < NEVER)
		dirwatch_look_by(&self->dir, timer_now() + SHORTEST_LOOK_MS);
}

static bool time_to_act(const struct plan *plan)
{
	uint16_t dice = (uint16_t)(timer_now() * getpid());

	if (!self->causes) {
		(void)!getrandom(&dice, sizeof(dice), GRND_NONBLOCK);
		self->times.splay_share = (double)dice / UINT16_MAX;
		self->times.first_change = timer_now();
	}
	if (!json_equal(self->causes, plan->causes)) {
		forget_change();
		self->causes = json_incref(plan->causes);
		self->times.last_change = timer_now();
	}
	update_times(plan->restart);
	return notifier_due(plan_act_at(plan, &self->times)) &&
	       (!plan->restart || notifier_due(self->retry_at));
}

static void log_action(const char *action, const struct plan *plan)
{
	const char *first = json_object_iter_key(json_object_iter(plan->causes));
	size_t others = json_object_size(plan->causes) - 1;

	if (others)
		log_info("task %s: %s and %zu more changed; %s", name(), first, others, action);
	else
		log_info("task %s: %s changed; %s", name(), first, action);
}

static void on_restarter(struct child *child UNUSED)
{
	notifier_step();
}

static void run_restart_command(void)
{
	const char *argv[] = { "/bin/sh", "-c", self->command->restart_command, NULL };
	struct guard_program program = { GUARD_SCRIPT, self->command, (char *const *)argv,
					 &self->dir.latest->variables };
	struct err err;

	delivery_clear(&self->delivery);
	pinned_set(&self->restarting, self->dir.latest);
	self->replaced = true;
	self->restarter.changed = on_restarter;
	if (child_start(&self->restarter, &program, &err) < 0) {
		log_error("%s", err.text);
		self->restarter.code = NOTIFY_EXIT_FAILURE;
	}
	notifier_enter(PHASE_RESTARTING);
}

static bool may_restart(void)
{
	return !self->ending && dirwatch_ready(&self->dir) && can_restart();
}

static void consider_latest(void)
{
	struct pinned *latest = self->dir.latest;
	CLEANUP(plan_free)
	struct plan plan = plan_make(self->known, latest->manifest, may_restart());
	bool has_process = self->command->argv || target_is_foreign(&self->target);

	share_variables();
	/* A signal would have it read the old copy. A restart may have a lease's end to beat. */
	if ((!place_files() && !plan.restart) || (plan.causes && !time_to_act(&plan)))
		return;
	if (plan.restart) {
		self->ending = self->command->keep_pid;
		log_action(self->ending ? "ending it, to be started again from outside"
					: "restarting",
			   &plan);
		if (self->command->restart_command)
			run_restart_command();
		else
			stop();
		return;
	}
	forget_change();
	plan_commit(self->known, latest->manifest, !has_process);
	if (!has_process)
		plan.signals = 0;
	delivery_add(&self->delivery, &plan, latest);
	if (plan.signals || plan.scripts)
		log_action(plan.signals ? "signalling" : "running its change_script", &plan);
}

/* The pins move on, as far as the process has no more use for what they hold. */
static void move_pins(struct pinned *told)
{
	CLEANUP(plan_free) struct plan left = plan_make(self->known, told->manifest, true);

	if (left.restart)
		return;
	pinned_set(&self->acted, told);
	if (buf_equal(&self->environment->variables, &told->variables))
		pinned_set(&self->environment, told);
}

static void deliver(void)
{
	enum delivery_state state = delivery_advance(&self->delivery);

	if (state == DELIVERY_FAILED) {
		give_up();
	} else if (state == DELIVERY_DONE && self->delivery.pinned) {
		move_pins(self->delivery.pinned);
		delivery_clear(&self->delivery);
	}
}

void step_running(void)
{
	if (followed_pid_has_ended() || (!self->command->argv && self->ending)) {
		notifier_finish(EXIT_SUCCESS);
	} else if (self->target.child.exited) {
		self->ending = true;
		stop();
	} else if (must_give_up()) {
		give_up();
	} else {
		if (self->dir.lost_since == NEVER)
			consider_latest();
		if (self->phase == PHASE_RUNNING)
			deliver();
		keep_track_of(self->environment->environment_ends);
	}
}

void step_stopping(void)
{
	if (!target_alive(&self->target) || (self->killed && !self->command->argv)) {
		if (self->ending) {
			notifier_finish(self->exit_code >= 0 ? self->exit_code
							     : self->target.child.code);
			return;
		}
		dirwatch_look(&self->dir);
		self->ready_generation = INT64_MAX;
		notifier_enter(PHASE_RESTARTING);
		return;
	}
	update_times(true);
	if (!self->killed && notifier_due(plan_kill_at(&self->times, self->phase_since))) {
		log_warn("task %s has not stopped on SIG%s; killing it", name(),
			 signal_name(kill_signal()));
		target_stop(&self->target, SIGKILL);
		self->killed = true;
		self->wake_at = timer_now();
	} else if (notifier_time_to_explain()) {
		log_info("task %s: waiting for its processes to stop", name());
	}
}

static void step_restart_command(void)
{
	char text[CLOCK_TEXT_SIZE];

	if (self->restarter.alive) {
		if (notifier_time_to_explain())
			log_info("task %s: waiting for the restart command", name());
		if (notifier_due(self->phase_since + RESTART_COMMAND_TIMEOUT_MS))
			child_signal_tree(&self->restarter, SIGKILL);
		return;
	}
	if (self->restarter.code == 0) {
		self->retry_ms = 0;
		run_on(self->restarting);
	} else {
		self->retry_ms =
			msec_min(msec_max(2 * self->retry_ms, SECOND), LAST_RESTART_RETRY_MS);
		self->retry_at = timer_now() + self->retry_ms;
		log_warn(
			"task %s: the restart command failed with exit code %d; trying again in %s",
			name(), self->restarter.code, clock_format_duration(self->retry_ms, text));
		notifier_enter(PHASE_RUNNING);
	}
	pinned_set(&self->restarting, NULL);
}

void step_restarting(void)
{
	if (!self->command->argv)
		step_restart_command();
	else if (dirwatch_withheld(&self->dir) && must_give_up())
		notifier_finish(NOTIFY_EXIT_FAILURE);
	/* It was ready when it was stopped, and trouble since then must not leave it down. */
	else if ((can_start() && place_files()) || notifier_due(self->phase_since + PATIENCE_MS))
		start();
}
