/* What a restart waits for: its turn in the restart_group, and then Nomad, under restart_by. */
#include "backend/base/log.h"
#include "mount/notify/notifier.h"

#include <signal.h>

#define NOMAD_PATIENCE_MS (20 * SECOND)

static struct dirwatch *const dir = &notifier.dir;
static struct turn *const self = &notifier.turn;

static bool answer_is(const char *key, const char *word)
{
	return streq(json_string_value(notifier_answer(key)), word);
}

/* Nomad can restart only a task that the notifier is part of. */
static bool is_by_nomad(void)
{
	return dir->id && !notifier.command->restart_command &&
	       streq(json_get_str(dir->latest->manifest, "restart_by"), "nomad");
}

static msec_t shutdown_delay(void)
{
	return is_by_nomad() ? notifier_setting("shutdown_delay_ms", 0, NEVER / 4) : 0;
}

static bool has_turn(void)
{
	const char *group = json_get_str(dir->latest->manifest, "restart_group");
	static msec_t explained;

	if (!group || !dir->id)
		return true;
	if (!self->wanted && !self->asked)
		self->since = timer_now();
	self->wanted = true;
	if (self->asked || (dir->report.flags & REPORT_WANTS_TURN && answer_is("turn", "granted")))
		return true;
	if (deadline_forces_restart(shutdown_delay())) {
		log_warn("task %s: its old lease is ending, so it does not wait for its turn",
			 dirwatch_name(dir));
		return true;
	}
	if (explained != self->since && notifier_due(self->since + PATIENCE_MS)) {
		log_info("task %s: waiting for its turn to restart, in group %s",
			 dirwatch_name(dir), group);
		explained = self->since;
	}
	return false;
}

/* Why it is not worth waiting for Nomad, or NULL. */
static const char *why_not_nomad(void)
{
	if (deadline_forces_restart(0))
		return "its old lease is ending";
	if (!self->asked) {
		log_info("task %s: asking Nomad to restart it", dirwatch_name(dir));
		pinned_set(&self->asked, dir->latest);
		self->since = timer_now();
	}
	if (dir->report.restart && answer_is("restart", "refused"))
		return "see `leasefs status`";
	return notifier_due(self->since + NOMAD_PATIENCE_MS) ? "it has not answered" : NULL;
}

bool turn_allows_restart(void)
{
	const char *why = NULL;

	if (!has_turn() || (is_by_nomad() && !(why = why_not_nomad())))
		return false;
	if (why)
		log_info("task %s is not restarted by Nomad: %s", dirwatch_name(dir), why);
	pinned_set(&self->asked, NULL);
	return true;
}

void turn_withdraw(void)
{
	/* The next notifier inherits the turn. */
	if (notifier.ending && self->asked)
		return;
	pinned_set(&self->asked, NULL);
	if (notifier.trial.state == TRIAL_NONE || notifier.trial.overlaps)
		self->wanted = false;
}

/* A container may get its image's stop signal, which the spec does not know. */
bool turn_holds_back(int signal)
{
	if (!self->asked || self->held_signal || notifier.ending ||
	    notifier.phase != PHASE_RUNNING ||
	    (signal != notifier_kill_signal() && signal != SIGTERM && signal != SIGINT &&
	     signal != SIGQUIT))
		return false;
	self->held_signal = signal;
	self->since = timer_now();
	return true;
}

void turn_step(void)
{
	if (!self->held_signal || (!notifier.ending && !deadline_forces_restart(0) &&
				   !notifier_due(self->since + shutdown_delay())))
		return;
	child_signal(notifier.target.child, self->held_signal);
	self->held_signal = 0;
	notifier.ending = true;
}
