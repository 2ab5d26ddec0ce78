/* A restart that stops the old process only once the new one is ready. */
#include "backend/base/log.h"
#include "mount/notify/listeners.h"
#include "mount/notify/notifier.h"
#include "mount/notify/readiness.h"

#include <signal.h>

/* For the old process to accept the clients that are waiting for it. */
#define DRAIN_MS (5 * SECOND)
/* What the old lease has left when a new process takes over that is not ready yet. */
#define LAST_MOMENT_MS SECOND

static struct target *const target = &notifier.target;

/* All of it is about the target's `other`. */
static struct {
	enum overlap_state { NONE, TRYING, DRAINING, STOPPING, KILLED } state;
	msec_t since;
	struct pinned *environment, *acted; /* of the old process, once it is the other */
	struct plan_times times;
	msec_t stop_by;
} self;

static void enter(enum overlap_state state)
{
	self.state = state;
	self.since = timer_now();
}

bool overlap_is_under_way(void)
{
	return self.state != NONE;
}

bool overlap_is_trying(void)
{
	return self.state == TRYING;
}

static bool refuse(const struct err *err)
{
	log_warn("task %s is restarted without overlap: %s", dirwatch_name(&notifier.dir),
		 err->text);
	return false;
}

bool overlap_begin(void)
{
	struct pinned *latest = notifier.dir.latest;
	struct err err;

	/* A process that has never been ready is not worth keeping. */
	if (!notifier.command->argv || !json_get_bool(latest->manifest, "overlap") ||
	    (notifier.trial.state != TRIAL_NONE && !notifier.trial.overlaps) ||
	    !listeners_are(json_object_get(latest->manifest, "listen")))
		return false;
	if (listeners_overlap(&err) < 0 || start_child(target->other, latest, &err) < 0)
		return refuse(&err);
	notifier.trial.overlaps = true;
	enter(TRYING);
	return true;
}

static void stop_other(void)
{
	child_signal_tree(target->other, notifier_kill_signal());
	enter(STOPPING);
}

static void stop_successor(void)
{
	readiness_stop();
	self.times = notifier.restart.times;
	stop_other();
}

void overlap_abandon(void)
{
	trial_end(false);
	stop_successor();
}

static void take_over(void)
{
	struct child *old = target->child;
	struct err err;

	if (listeners_switch(notifier.step, &err) < 0) {
		refuse(&err);
		overlap_abandon();
		restart_begin();
		return;
	}
	target->child = target->other;
	target->other = old;
	pinned_set(&self.environment, notifier.environment);
	pinned_set(&self.acted, notifier.acted);
	self.times = notifier.restart.times;
	self.stop_by = msec_min(timer_now() + DRAIN_MS,
				plan_go_by(self.times.lease_end, notifier.restart.notice_ms,
					   self.times.kill_timeout_ms));
	notifier.trial.overlaps = false;
	delivery_clear(&notifier.delivery);
	start_note(notifier.trial.pinned);
	enter(DRAINING);
}

static void step_trying(void)
{
	const char *name = dirwatch_name(&notifier.dir);

	deadline_update(&notifier.restart);
	if (notifier.ending || (target->other->exited && notifier.trial.signalled)) {
		overlap_abandon();
	} else if (target->other->exited) {
		log_warn("task %s: its new process has exited with code %d; the old one stays",
			 name, target->other->code);
		trial_fail(FAILURE_EXIT, target->other->code);
		stop_successor();
	} else if (trial_is_passed()) {
		take_over();
	} else if (notifier.trial.state != TRIAL_OPEN) {
		stop_successor();
	} else if (notifier_due(notifier.restart.times.lease_end - LAST_MOMENT_MS)) {
		log_warn(
			"task %s: its old lease is ending, so the new process takes over before it "
			"is ready",
			name);
		take_over();
	}
}

void overlap_close(void)
{
	pinned_set(&self.environment, NULL);
	pinned_set(&self.acted, NULL);
	enter(NONE);
}

void overlap_step(void)
{
	if (self.state == TRYING)
		step_trying();
	if (self.state == DRAINING && (notifier.ending || target->other->exited ||
				       listeners_drained() || notifier_due(self.stop_by)))
		stop_other();
	if (self.state >= STOPPING && !target->other->alive) {
		listeners_settle();
		overlap_close();
	} else if (self.state == STOPPING && notifier_due(plan_kill_at(&self.times, self.since))) {
		log_warn("task %s: its other process has not stopped; killing it",
			 dirwatch_name(&notifier.dir));
		child_signal_tree(target->other, SIGKILL);
		enter(KILLED);
	}
}
