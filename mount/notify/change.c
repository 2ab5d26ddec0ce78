/* What is done about a new generation, and when. */
#include "backend/base/log.h"
#include "mount/notify/lacking.h"
#include "mount/notify/notifier.h"
#include "mount/notify/placing.h"

#include <sys/random.h>
#include <unistd.h>

static struct notifier *const self = &notifier;

/* A reload or the end of an outage brings its values one by one, and should cause one action. */
static bool waits_for_values(const struct plan *plan, const struct plan_times *times)
{
	const json_t *status = self->dir.status;

	if (!(plan->restart || plan->removes) ||
	    !(lacking_file(status, "pending") || lacking_file(status, "expired")))
		return false;
	return !notifier_due(plan_wait_until(plan, times));
}

/* A change that is made up has waited already. */
static bool time_to_act(struct pending *pending, const struct plan *plan)
{
	uint16_t dice = (uint16_t)(timer_now() * getpid());
	struct plan_times *times = &pending->times;

	if (!pending->causes) {
		(void)!getrandom(&dice, sizeof(dice), GRND_NONBLOCK);
		times->splay_share = (double)dice / UINT16_MAX;
		times->first_change = timer_now();
	}
	if (!json_equal(pending->causes, plan->causes)) {
		json_decref(pending->causes);
		pending->causes = json_incref(plan->causes);
		times->last_change = timer_now();
	}
	deadline_update(pending);
	return (self->behind || notifier_due(plan_act_at(plan, times))) &&
	       !waits_for_values(plan, times);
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

	if (self->ending || !notifier_has_process() || !state_allows_restart(plan))
		return false;
	if (!notifier_can_restart())
		err_set(&err, "that needs --restart-command");
	else if (restart_check_size(latest, &err) == 0)
		return true;
	self->unmade = (struct report_failure){ .kind = FAILURE_RESTART };
	if (self->unmade_said != latest->generation)
		log_warn("task %s is not restarted, and runs on its old variables: %s",
			 dirwatch_name(&self->dir), err.text);
	self->unmade_said = latest->generation;
	return false;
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

static void tell(void)
{
	struct pinned *latest = self->dir.latest;
	CLEANUP(plan_free) struct plan plan = plan_make(self->known, latest->manifest, false);

	/* A signal would have it read the old copy. */
	if (!placing_is_done() || (plan.causes && !time_to_act(&self->telling, &plan)))
		return;
	notifier_forget(&self->telling);
	plan_commit(self->known, latest->manifest, !notifier_has_process());
	if (!notifier_has_process())
		plan.signals = 0;
	delivery_add(&self->delivery, &plan, latest);
	if (plan.signals || plan.scripts)
		log_action(plan.signals ? "signalling" : "running its change_script", &plan);
}

static void restart(const struct plan *plan, bool may_overlap)
{
	self->trial.goes_back = false;
	self->ending = self->command->keep_pid;
	log_action(self->ending ? "ending it, to be started again from outside" : "restarting",
		   plan);
	if (may_overlap && overlap_begin())
		overlap_step();
	else
		restart_begin();
}

/* Returns whether it is put off for so long that signals and scripts should not wait for it. */
static bool consider_restart(const struct plan *plan)
{
	bool due = time_to_act(&self->restart, plan) && notifier_due(self->retry_at);

	/* It may have a lease's end to beat, so it waits only briefly for the copies. */
	if (!placing_is_done() && placing_is_under_way())
		return false;
	if (overlap_is_trying() && due && trial_files_differ(true))
		overlap_abandon();
	if (!trial_is_judged() || overlap_is_under_way())
		return overlap_is_trying() && trial_files_differ(false);
	if (self->trial.overlaps && !trial_files_differ(false)) {
		turn_withdraw();
		if (!deadline_forces_restart(0))
			return true;
		restart(plan, false);
	} else if (self->trial.goes_back || (due && turn_allows_restart())) {
		restart(plan, true);
	} else if (due && !self->turn.asked) {
		return notifier_due(self->turn.since + PATIENCE_MS);
	}
	return false;
}

/* The files are again those that the process has. */
static void call_off_restart(void)
{
	if (overlap_is_trying())
		overlap_abandon();
	if (trial_is_judged() && self->trial.overlaps)
		trial_end(false);
	self->trial.goes_back = false;
	self->unmade = (struct report_failure){ 0 };
	deadline_note_leases();
}

void change_consider(void)
{
	CLEANUP(plan_free)
	struct plan plan = plan_make(self->known, self->dir.latest->manifest, true);

	start_share_variables();
	if (!plan.restart)
		call_off_restart();
	if (plan.restart && may_restart(&plan)) {
		if (consider_restart(&plan))
			tell();
	} else if (!overlap_is_trying()) {
		notifier_forget(&self->restart);
		turn_withdraw();
		tell();
	}
}
