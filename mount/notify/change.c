/* What is done about a new generation, and when. */
#include "backend/base/log.h"
#include "mount/notify/lacking.h"
#include "mount/notify/notifier.h"
#include "mount/notify/placing.h"

#include <sys/random.h>
#include <unistd.h>

static struct notifier *const self = &notifier;

/* A reload or the end of an outage brings its values one by one, and should cause one action. */
static bool waits_for_values(const struct plan *plan)
{
	const json_t *status = self->dir.status;

	if (!(plan->restart || plan->removes) ||
	    !(lacking_file(status, "pending") || lacking_file(status, "expired")))
		return false;
	return !notifier_due(plan_wait_until(plan, &self->times));
}

static bool time_to_act(const struct plan *plan)
{
	uint16_t dice = (uint16_t)(timer_now() * getpid());

	if (!self->causes) {
		(void)!getrandom(&dice, sizeof(dice), GRND_NONBLOCK);
		self->times.splay_share = (double)dice / UINT16_MAX;
		self->times.first_change = timer_now();
	}
	if (!json_equal(self->causes, plan->causes)) {
		notifier_forget_change();
		self->causes = json_incref(plan->causes);
		self->times.last_change = timer_now();
	}
	deadline_update(plan->restart);
	return notifier_due(plan_act_at(plan, &self->times)) && !waits_for_values(plan) &&
	       (!plan->restart || notifier_due(self->retry_at));
}

/*
 * A block without a value is no reason to put a restart off. The new process might not start on an
 * expired lease, though, and a new notifier would not start it at all: then the old process stays,
 * unless it is losing something.
 */
static bool state_allows_restart(const struct plan *plan)
{
	const json_t *status = self->dir.status;

	if (dirwatch_ready(&self->dir))
		return true;
	if (!dirwatch_readable(&self->dir) || !lacking_any(status))
		return false;
	return (!lacking_file(status, "expired") && !self->command->keep_pid) || plan->removes ||
	       deadline_lease_was_replaced();
}

static bool may_restart(const struct plan *plan)
{
	const struct pinned *latest = self->dir.latest;
	struct err err;

	if (self->ending || !notifier_can_restart() || !state_allows_restart(plan))
		return false;
	if (restart_check_size(latest, &err) == 0)
		return true;
	if (self->too_large != latest->generation)
		log_warn("task %s is not restarted, and runs on its old variables: %s",
			 dirwatch_name(&self->dir), err.text);
	self->too_large = latest->generation;
	return false;
}

static struct plan make_plan(void)
{
	struct plan plan = plan_make(self->known, self->dir.latest->manifest, true);

	if (!plan.restart)
		deadline_note_leases();
	if (!plan.restart || may_restart(&plan))
		return plan;
	plan_free(&plan);
	return plan_make(self->known, self->dir.latest->manifest, false);
}

static void log_action(const char *action, const struct plan *plan)
{
	const char *name = dirwatch_name(&self->dir);
	const char *first = json_object_iter_key(json_object_iter(plan->causes));
	size_t others = json_object_size(plan->causes) - 1;

	if (others)
		log_info("task %s: %s and %zu more changed; %s", name, first, others, action);
	else
		log_info("task %s: %s changed; %s", name, first, action);
}

void change_consider(void)
{
	struct pinned *latest = self->dir.latest;
	CLEANUP(plan_free) struct plan plan = make_plan();
	bool has_process = self->command->argv || target_is_foreign(&self->target);

	start_share_variables();
	/* A signal would have it read the old copy. A restart may have a lease's end to beat. */
	if (!placing_is_done() && (!plan.restart || placing_is_under_way()))
		return;
	if (plan.causes && !time_to_act(&plan))
		return;
	if (plan.restart) {
		self->ending = self->command->keep_pid;
		log_action(self->ending ? "ending it, to be started again from outside"
					: "restarting",
			   &plan);
		restart_begin();
		return;
	}
	notifier_forget_change();
	plan_commit(self->known, latest->manifest, !has_process);
	if (!has_process)
		plan.signals = 0;
	delivery_add(&self->delivery, &plan, latest);
	if (plan.signals || plan.scripts)
		log_action(plan.signals ? "signalling" : "running its change_script", &plan);
}
