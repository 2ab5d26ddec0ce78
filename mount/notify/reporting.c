/* Where the notifier stands, for the daemon. */
#include "backend/base/file.h"
#include "mount/notify/notifier.h"

#include <stdio.h>

static const struct notifier *const self = &notifier;

static void write_key(char *key, size_t size)
{
	const struct notify_command *command = self->command;
	AUTO_FREE char *pidfile = command->pidfile ? file_absolute(command->pidfile) : NULL;

	if (command->argv || command->keep_pid)
		snprintf(key, size, REPORT_KEY_COMMAND);
	else if (pidfile)
		snprintf(key, size, REPORT_KEY_PIDFILE "%s", pidfile);
	else if (command->pid)
		snprintf(key, size, REPORT_KEY_PID "%d", command->pid);
	else
		snprintf(key, size, REPORT_KEY_DIRECTORY);
}

/* Another mount may have given its number to another generation. */
static uint64_t number_of(const struct pinned *pinned)
{
	return pinned && pinned->fd >= 0 ? (uint64_t)pinned->generation : 0;
}

/* What is still on its way, or has failed, is left for the next notifier to make up. */
static void describe_progress(struct report *report)
{
	const struct trial *trial = &self->trial;
	bool complete = delivery_is_complete(&self->delivery);

	if (self->phase != PHASE_RUNNING)
		return;
	if (!self->ending && trial->failure.kind != FAILURE_EXIT &&
	    (!trial->overlaps || overlap_is_trying()))
		report->trying = number_of(trial->pinned);
	/* Any file that a new process was given may be why it fails. */
	if (complete && trial->state != TRIAL_OPEN && trial->state != TRIAL_JUDGING)
		report->told = number_of(self->told);
	if ((complete || report->failure.kind) && trial->state == TRIAL_NONE &&
	    !overlap_is_under_way() && !self->behind)
		report->acted = number_of(self->acted);
}

static void describe_failure(struct report *report)
{
	if (self->trial.failure.kind) {
		report->failure = self->trial.failure;
		report->failed = number_of(self->trial.pinned);
		return;
	}
	report->failure = self->unmade;
	if (!report->failure.kind)
		delivery_describe(&self->delivery, &report->failure);
	if (report->failure.kind)
		report->failed = number_of(self->dir.latest);
}

void reporting_compose(struct report *report)
{
	*report = (struct report){ 0 };
	/* The next --keep-pid notifier may come before this one has gone, and needs its record. */
	if (self->command->exec || (self->command->keep_pid && self->phase == PHASE_STOPPING))
		return;
	write_key(report->key, sizeof(report->key));
	report->flags = REPORT_RUNS_SCRIPTS | (notifier_has_process() ? REPORT_SIGNALS : 0) |
			(notifier_can_restart() ? REPORT_RESTARTS : 0) |
			(self->turn.wanted ? REPORT_WANTS_TURN : 0);
	report->restart = number_of(self->turn.asked);
	describe_failure(report);
	describe_progress(report);
	validation_describe(report);
}
