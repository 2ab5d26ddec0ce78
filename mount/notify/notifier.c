#include "mount/notify/notifier.h"

struct notifier notifier;

void notifier_enter(enum phase phase)
{
	notifier.phase = phase;
	notifier.phase_since = timer_now();
	notifier.explained = notifier.killed = notifier.looked_last = false;
}

bool notifier_due(msec_t at)
{
	if (at > timer_now())
		notifier.wake_at = msec_min(notifier.wake_at, at);
	return at <= timer_now();
}

bool notifier_time_to_explain(void)
{
	if (notifier.explained || !notifier_due(notifier.phase_since + PATIENCE_MS))
		return false;
	return notifier.explained = true;
}

const char *notifier_why_unregistered(void)
{
	return notifier.command->why_unregistered ? notifier.command->why_unregistered() : NULL;
}

int64_t notifier_setting(const char *key, int64_t fallback, int64_t most)
{
	int64_t value = json_get_int(notifier.dir.latest->manifest, key, -1);

	return value >= 0 && value <= most ? value : fallback;
}

void notifier_finish(int exit_code)
{
	notifier.exit_code = exit_code;
	notifier_enter(PHASE_DONE);
}

bool notifier_can_restart(void)
{
	const struct notify_command *command = notifier.command;

	return command->argv || command->restart_command || command->keep_pid;
}

void notifier_forget_change(void)
{
	json_decref(notifier.causes);
	notifier.causes = NULL;
}
