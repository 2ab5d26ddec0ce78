/* While the task runs: acts on changes, and stops it when it must end. */
#include "backend/base/log.h"
#include "mount/notify/notifier.h"

#include <signal.h>

static struct notifier *const self = &notifier;

/* A renewal is no event, so a lease's end is read again as it comes nearer. */
static void keep_track_of(msec_t end)
{
	msec_t left = end - timer_now();

	if (end < NEVER && left > 0)
		dirwatch_look_by(&self->dir, timer_now() + msec_max(left / 4, SHORTEST_LOOK_MS));
}

static void give_up(void)
{
	self->ending = true;
	self->exit_code = NOTIFY_EXIT_FAILURE;
	restart_stop();
}

/* The pins move on, as far as the process has no more use for what they hold. */
static void move_pins(struct pinned *told)
{
	CLEANUP(plan_free) struct plan left = plan_make(self->known, told->manifest, true);

	pinned_set(&self->told, told);
	if (left.restart)
		return;
	self->behind = false;
	pinned_set(&self->acted, told);
	if (buf_equal(&self->environment->variables, &told->variables))
		pinned_set(&self->environment, told);
}

static void deliver(void)
{
	enum delivery_state state = delivery_advance(&self->delivery, self->dir.latest);

	if (state == DELIVERY_FAILED) {
		give_up();
	} else if (state == DELIVERY_DONE && self->delivery.pinned) {
		move_pins(self->delivery.pinned);
		pinned_set(&self->delivery.pinned, NULL);
	}
}

/* Whether the process, which has ended, did so instead of getting ready. */
static bool has_crashed(const struct child *child)
{
	if (self->ending || !trial_has_ready() || self->trial.overlaps || self->trial.signalled ||
	    child->killed_by == SIGTERM || child->killed_by == SIGINT ||
	    child->killed_by == SIGKILL)
		return false;
	if (self->trial.failure.kind != FAILURE_EXIT) {
		log_warn("task %s has exited before it was ready", dirwatch_name(&self->dir));
		trial_fail(FAILURE_EXIT, child->code);
	}
	return true;
}

static void follow_exit(const struct child *child)
{
	if (!self->ending && child->outlived && child->code == 0)
		log_warn("task %s: %s has exited and left processes in the background, which are "
			 "stopped now. If it is a daemon, keep it in the foreground (nginx -g "
			 "'daemon "
			 "off;'), or start it apart and use leasefs-notify --pidfile",
			 dirwatch_name(&self->dir), self->command->argv[0]);
	self->crashed = !self->turn.held_signal && has_crashed(child);
	self->ending = !self->crashed;
	restart_stop();
}

static void carry_on(void)
{
	trial_follow_mount();
	overlap_step();
	if (self->phase != PHASE_RUNNING)
		return;
	if (!self->trial.overlaps && trial_is_passed())
		trial_end(true);
	turn_step();
	if (self->dir.lost_since == NEVER && !self->turn.held_signal)
		change_consider();
	if (self->phase == PHASE_RUNNING)
		deliver();
	keep_track_of(self->environment->environment_ends);
}

void step_running(void)
{
	if (!self->command->argv && self->ending) {
		notifier_finish(EXIT_SUCCESS);
	} else if (ending_pid_has_ended()) {
		if (!self->command->keep_pid || !has_crashed(self->target.child) ||
		    trial_is_judged())
			notifier_finish(EXIT_SUCCESS);
	} else if (self->target.child->exited) {
		follow_exit(self->target.child);
	} else if (ending_is_due()) {
		give_up();
	} else {
		carry_on();
	}
}
