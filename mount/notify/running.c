/* While the task runs: whether it may go on. */
#include "backend/base/log.h"
#include "mount/notify/lacking.h"
#include "mount/notify/notifier.h"

/* How long a task may be absent from its mount, as between two reloads. */
#define AWAY_MS (5 * SECOND)

static struct notifier *const self = &notifier;

bool running_pid_has_ended(void)
{
	return self->command->pid && !self->replaced && !target_alive(&self->target);
}

/* A renewal is no event, so a lease's end is read again as it comes nearer. */
static void keep_track_of(msec_t end)
{
	msec_t left = end - timer_now();

	if (end < NEVER && left > 0)
		dirwatch_look_by(&self->dir, timer_now() + msec_max(left / 4, SHORTEST_LOOK_MS));
}

/* A daemon that is down leaves the leases to run out. One that drops the task revokes them. */
static bool environment_is_dead(void)
{
	msec_t end = self->environment->environment_ends;

	if (self->dir.away_since != NEVER)
		return end < NEVER && notifier_due(self->dir.away_since + AWAY_MS);
	return notifier_due(end);
}

bool running_must_end(void)
{
	const char *name = dirwatch_name(&self->dir);
	const json_t *withheld = lacking_file(self->dir.status, "withheld");
	const char *error = json_get_str(withheld, "error");
	bool lost =
		self->dir.lost_since != NEVER && notifier_due(self->dir.lost_since + PATIENCE_MS);

	if (withheld) {
		log_error("task %s: stopping, because %s is withheld past max_stale%s%s", name,
			  json_get_str(withheld, "path"), error ? ": " : "", error ? error : "");
		return true;
	}
	if (lost && environment_is_dead()) {
		log_error("task %s: stopping, because a lease in its environment has ended and %s: "
			  "%s",
			  name,
			  self->dir.away_since != NEVER
				  ? "the task was removed, or given to another user"
				  : "its directory is lost",
			  self->dir.trouble.text);
		return true;
	}
	if (lost && !self->told_lost)
		log_warn("task %s runs on without its directory: %s", name, self->dir.trouble.text);
	else if (!lost && self->told_lost)
		log_info("task %s has its directory again", name);
	self->told_lost = lost;
	return false;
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
	if (running_pid_has_ended() || (!self->command->argv && self->ending)) {
		notifier_finish(EXIT_SUCCESS);
	} else if (self->target.child.exited) {
		follow_exit(&self->target.child);
	} else if (running_must_end()) {
		give_up();
	} else {
		if (self->dir.lost_since == NEVER)
			change_consider();
		if (self->phase == PHASE_RUNNING)
			deliver();
		keep_track_of(self->environment->environment_ends);
	}
}
