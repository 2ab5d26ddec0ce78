/* Stopping the task, for good or to start it again; and --restart-command. */
#include "backend/base/log.h"
#include "backend/base/signals.h"
#include "mount/notify/lacking.h"
#include "mount/notify/notifier.h"
#include "mount/notify/placing.h"
#include "mount/notify/readiness.h"

#include <signal.h>

#define RESTART_COMMAND_TIMEOUT_MS (2 * MINUTE)

static struct notifier *const self = &notifier;

static struct program program_on(const struct pinned *pinned)
{
	static const char *shell[] = { "/bin/sh", "-c", NULL, NULL };

	shell[2] = self->command->restart_command;
	return shell[2] ? program_helper(self->command, shell, pinned)
			: program_command(self->command, &pinned->variables);
}

int restart_check_size(const struct pinned *pinned, struct err *err)
{
	struct program program = program_on(pinned);

	return program_check_size(&program, err);
}

void restart_stop(void)
{
	delivery_clear(&self->delivery);
	readiness_stop();
	target_stop(&self->target, notifier_kill_signal());
	notifier_enter(PHASE_STOPPING);
}

static void run_restart_command(void)
{
	struct program program = program_on(self->restarting);

	delivery_clear(&self->delivery);
	readiness_stop();
	self->replaced = true;
	self->restarter.changed = self->step;
	helper_start(&self->restarter, GUARD_SCRIPT, &program, RESTART_COMMAND_TIMEOUT_MS);
	notifier_enter(PHASE_RESTARTING);
}

void restart_begin(void)
{
	pinned_set(&self->restarting, self->dir.latest);
	if (self->command->restart_command)
		run_restart_command();
	else
		restart_stop();
}

void step_stopping(void)
{
	if (!target_alive(&self->target) || (self->killed && !self->command->argv)) {
		if (self->ending) {
			notifier_finish(self->exit_code >= 0 ? self->exit_code
							     : self->target.child->code);
			return;
		}
		dirwatch_look(&self->dir);
		self->ready_generation = INT64_MAX;
		notifier_enter(PHASE_RESTARTING);
		return;
	}
	deadline_update(&self->restart);
	if (!self->killed && notifier_due(plan_kill_at(&self->restart.times, self->phase_since))) {
		log_warn("task %s has not stopped on SIG%s; killing it", dirwatch_name(&self->dir),
			 signal_name(notifier_kill_signal()));
		target_stop(&self->target, SIGKILL);
		self->killed = true;
		self->wake_at = timer_now();
	} else if (notifier_time_to_explain()) {
		log_info("task %s: waiting for its processes to stop", dirwatch_name(&self->dir));
	}
}

/* It may have stopped the process, so files that go back to what that had need a restart too. */
static void fail_change(int code)
{
	const char *path;
	json_t *file;

	json_object_foreach(self->restart.causes, path, file)
		plan_doubt(self->known, file);
	trial_begin(self->restarting, NULL);
	trial_fail(FAILURE_EXIT, code);
}

static void step_restart_command(void)
{
	int code = helper_code(&self->restarter);
	char text[CLOCK_TEXT_SIZE];

	if (self->restarter.child.alive) {
		if (notifier_time_to_explain())
			log_info("task %s: waiting for the restart command",
				 dirwatch_name(&self->dir));
		return;
	}
	if (code == 0) {
		self->retry_ms = 0;
		trial_begin(self->restarting, NULL);
		start_note(self->restarting);
		return;
	}
	self->retry_ms = plan_backoff(self->retry_ms);
	self->retry_at = timer_now() + self->retry_ms;
	log_warn("task %s: the restart command %s; trying again in %s", dirwatch_name(&self->dir),
		 helper_failure(&self->restarter), clock_format_duration(self->retry_ms, text));
	if (json_object_get(self->restarting->manifest, "ready"))
		fail_change(code);
	else
		self->unmade = (struct report_failure){ .kind = FAILURE_RESTART, .code = code };
	pinned_set(&self->restarting, NULL);
	notifier_enter(PHASE_RUNNING);
}

/* A process that has failed its trial is followed by another only if that gets other files. */
static bool recovers(void)
{
	struct err ignored;

	if (!trial_is_judged())
		return false;
	if (!self->trial.goes_back || restart_check_size(self->dir.latest, &ignored) < 0) {
		notifier_finish(self->target.child->code);
		return false;
	}
	log_info("task %s: its files have changed since; starting it again",
		 dirwatch_name(&self->dir));
	pinned_set(&self->restarting, self->dir.latest);
	self->crashed = false;
	notifier_enter(PHASE_RESTARTING);
	return true;
}

/* Whether the last process had something that is gone, and whose successor is being fetched. */
static bool awaits_successor(void)
{
	CLEANUP(plan_free)
	struct plan plan = plan_make(self->known, self->dir.latest->manifest, true);

	return plan.removes && lacking_file(self->dir.status, "pending");
}

void step_restarting(void)
{
	bool awaits;
	struct err ignored;

	if (!self->command->argv) {
		step_restart_command();
		return;
	}
	if (self->crashed && !recovers())
		return;
	awaits = awaits_successor();
	if (lacking_file(self->dir.status, "withheld") && ending_is_due()) {
		notifier_finish(NOTIFY_EXIT_FAILURE);
	} else if ((start_has_files(!awaits) && placing_is_done()) ||
		   notifier_due(self->phase_since + (awaits ? start_timeout() : PATIENCE_MS))) {
		/* It could be started when it was stopped: trouble since must not leave it down. */
		start_on(restart_check_size(self->dir.latest, &ignored) == 0 ? self->dir.latest
									     : self->restarting);
	} else if (awaits) {
		if (notifier_time_to_explain())
			lacking_log_waiting(&self->dir);
		dirwatch_look_by(&self->dir, timer_now() + SHORTEST_LOOK_MS);
	}
}
