#include "mount/notify/readiness.h"

#include "backend/base/log.h"
#include "mount/notify/notifier.h"
#include "mount/notify/probe.h"
#include "mount/notify/service_manager.h"

#define DEFAULT_TIMEOUT_MS (30 * SECOND)
#define FIRST_PAUSE_MS 100
#define LAST_PAUSE_MS (2 * SECOND)

static struct {
	struct pinned *pinned; /* NULL while stopped */
	const json_t *ready;
	const struct child *child;
	msec_t since;
	struct probe probe;

	struct helper command;
	bool has_run; /* and its result has not been looked at */
	msec_t run_at;
} self;

void readiness_start(struct pinned *pinned, const struct child *child)
{
	struct err err;

	readiness_stop();
	pinned_set(&self.pinned, pinned);
	self.ready = json_object_get(pinned->manifest, "ready");
	self.child = child;
	self.since = self.run_at = timer_now();
	self.command.changed = notifier.step;
	self.probe.ready = false;
	if ((json_get_str(self.ready, "http") || json_get_str(self.ready, "tcp")) &&
	    probe_start(&self.probe, self.ready, notifier.step, &err) < 0)
		log_error("task %s: ready: %s", dirwatch_name(&notifier.dir), err.text);
}

void readiness_stop(void)
{
	probe_cancel(&self.probe);
	helper_kill(&self.command);
	pinned_set(&self.pinned, NULL);
	self.ready = NULL;
	self.has_run = false;
}

msec_t readiness_timeout(void)
{
	return msec_min(json_get_int(self.ready, "timeout_ms", DEFAULT_TIMEOUT_MS), NEVER / 2);
}

static void run_command(const json_t *words)
{
	AUTO_FREE const char **argv = helper_words(NULL, words);
	struct program program = program_helper(notifier.command, argv, self.pinned);
	msec_t left_ms = self.since + readiness_timeout() - timer_now();

	program.is_quiet = true;
	helper_start(&self.command, GUARD_CHECK, &program,
		     left_ms > 0 ? left_ms : readiness_timeout());
	self.has_run = true;
}

static bool command_succeeds(const json_t *words)
{
	msec_t pause_ms = msec_min(FIRST_PAUSE_MS + (timer_now() - self.since) / 10, LAST_PAUSE_MS);

	while (!self.command.child.alive) {
		if (self.has_run && helper_code(&self.command) == 0)
			return true;
		if (self.has_run)
			self.run_at = timer_now() + pause_ms;
		self.has_run = false;
		if (!notifier_due(self.run_at))
			break;
		run_command(words);
	}
	return false;
}

bool readiness_is_reached(void)
{
	const json_t *words = json_object_get(self.ready, "command");

	if (!self.pinned || (self.child && (!self.child->started || self.child->exited)))
		return false;
	if (json_array_size(words))
		return command_succeeds(words);
	/* A process that something else starts has no socket of ours: --restart-command speaks for
	 * it. */
	if (json_get_bool(self.ready, "notify"))
		return notifier.command->restart_command ||
		       service_manager_heard_ready(self.child ? self.child : notifier.target.child);
	return !self.ready || self.probe.ready;
}

const char *readiness_why(void)
{
	if (json_object_get(self.ready, "command"))
		return "the ready command has not succeeded";
	return json_get_bool(self.ready, "notify") ? "it has not sent READY=1" : self.probe.why;
}
