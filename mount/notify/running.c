/* While the task runs: acts on changes, and stops it when it must end. */
#include "backend/base/log.h"
#include "mount/notify/notifier.h"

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
		pinned_set(&self->delivery.pinned, NULL);
	}
}

static void follow_exit(const struct child *child)
{
	if (!self->ending && child->outlived && child->code == 0)
		log_warn("task %s: %s has exited and left processes in the background, which are "
			 "stopped now. If it is a daemon, keep it in the foreground (nginx -g "
			 "'daemon "
			 "off;'), or start it apart and use leasefs-notify --pidfile",
			 dirwatch_name(&self->dir), self->command->argv[0]);
	self->ending = true;
	restart_stop();
}

void step_running(void)
{
	if (ending_pid_has_ended() || (!self->command->argv && self->ending)) {
		notifier_finish(EXIT_SUCCESS);
	} else if (self->target.child.exited) {
		follow_exit(&self->target.child);
	} else if (ending_is_due()) {
		give_up();
	} else {
		if (self->dir.lost_since == NEVER)
			change_consider();
		if (self->phase == PHASE_RUNNING)
			deliver();
		keep_track_of(self->environment->environment_ends);
	}
}
