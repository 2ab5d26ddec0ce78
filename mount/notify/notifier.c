#include "mount/notify/notifier.h"

#include <signal.h>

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

bool notifier_has_process(void)
{
	return notifier.command->argv || notifier.command->pid || notifier.command->pidfile;
}

int notifier_kill_signal(void)
{
	int signal = (int)notifier_setting("kill_signal", 0, NSIG - 1);

	return signal ? signal : SIGTERM;
}

void notifier_forget(struct pending *pending)
{
	json_decref(pending->causes);
	pending->causes = NULL;
	pending->notice_ms = 0;
}

const json_t *notifier_answer(const char *key)
{
	return notifier.dir.heard ? json_object_get(dirwatch_answers(&notifier.dir), key) : NULL;
}
