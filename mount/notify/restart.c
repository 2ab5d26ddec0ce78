/* Stopping the task, for good or to start it again; and --restart-command. */
#include "backend/base/log.h"
#include "backend/base/signals.h"
#include "mount/notify/lacking.h"
#include "mount/notify/notifier.h"
#include "mount/notify/placing.h"

#include <signal.h>

#define RESTART_COMMAND_TIMEOUT_MS (2 * MINUTE)
#define LAST_RESTART_RETRY_MS (30 * SECOND)

static struct notifier *const self = &notifier;

static int kill_signal(void)
{
	int signal = (int)notifier_setting("kill_signal", 0, NSIG - 1);

	return signal ? signal : SIGTERM;
}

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
	target_stop(&self->target, kill_signal());
	notifier_enter(PHASE_STOPPING);
}

static void on_restarter(struct child *child UNUSED)
{
	notifier.step();
}

static void run_restart_command(void)
{
	struct program program = program_on(self->restarting);
	struct err err;

	delivery_clear(&self->delivery);
	self->replaced = true;
	self->restarter.changed = on_restarter;
	if (child_start(&self->restarter, GUARD_SCRIPT, &program, &err) < 0) {
		log_error("%s", err.text);
		self->restarter.code = NOTIFY_EXIT_FAILURE;
	}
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
							     : self->target.child.code);
			return;
		}
		dirwatch_look(&self->dir);
		self->ready_generation = INT64_MAX;
		notifier_enter(PHASE_RESTARTING);
		return;
	}
	deadline_update(true);
	if (!self->killed && notifier_due(plan_kill_at(&self->times, self->phase_since))) {
		log_warn("task %s has not stopped on SIG%s; killing it", dirwatch_name(&self->dir),
			 signal_name(kill_signal()));
		target_stop(&self->target, SIGKILL);
		self->killed = true;
		self->wake_at = timer_now();
	} else if (notifier_time_to_explain()) {
		log_info("task %s: waiting for its processes to stop", dirwatch_name(&self->dir));
	}
}

static void step_restart_command(void)
{
	char text[CLOCK_TEXT_SIZE];

	if (self->restarter.alive) {
		if (notifier_time_to_explain())
			log_info("task %s: waiting for the restart command",
				 dirwatch_name(&self->dir));
		if (notifier_due(self->phase_since + RESTART_COMMAND_TIMEOUT_MS))
			child_signal_tree(&self->restarter, SIGKILL);
		return;
	}
	if (self->restarter.code == 0) {
		self->retry_ms = 0;
		start_note(self->restarting);
		return;
	}
	self->retry_ms = msec_min(msec_max(2 * self->retry_ms, SECOND), LAST_RESTART_RETRY_MS);
	self->retry_at = timer_now() + self->retry_ms;
	log_warn("task %s: the restart command failed with exit code %d; trying again in %s",
		 dirwatch_name(&self->dir), self->restarter.code,
		 clock_format_duration(self->retry_ms, text));
	pinned_set(&self->restarting, NULL);
	notifier_enter(PHASE_RUNNING);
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
