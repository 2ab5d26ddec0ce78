/* The wait for the task to be ready, and each start of its command. */
#include "backend/base/log.h"
#include "mount/notify/keep_pid.h"
#include "mount/notify/lacking.h"
#include "mount/notify/listeners.h"
#include "mount/notify/notifier.h"
#include "mount/notify/placing.h"
#include "mount/notify/service_manager.h"
#include "mount/notify/shared_variables.h"

#define DEFAULT_STARTUP_TIMEOUT_MS (30 * SECOND)
#define LAST_LOOK_MS 500

static struct notifier *const self = &notifier;

void start_share_variables(void)
{
	if (self->command->share_variables && self->shared != self->dir.latest) {
		shared_variables_put(&self->dir.latest->variables, self->command->dir);
		pinned_set(&self->shared, self->dir.latest);
	}
}

void start_note(struct pinned *pinned)
{
	json_object_clear(self->known);
	plan_commit(self->known, pinned->manifest, true);
	pinned_set(&self->environment, pinned);
	pinned_set(&self->acted, pinned);
	pinned_set(&self->told, pinned);
	pinned_set(&self->restarting, NULL);
	notifier_forget(&self->restart);
	notifier_forget(&self->telling);
	self->unmade = (struct report_failure){ 0 };
	self->behind = self->crashed = false;
	notifier_enter(PHASE_RUNNING);
}

static bool is_to_notify(const struct pinned *pinned)
{
	return json_get_bool(json_object_get(pinned->manifest, "ready"), "notify");
}

int start_child(struct child *child, struct pinned *pinned, struct err *err)
{
	struct program program = program_command(self->command, &pinned->variables);

	service_manager_prepare(child, is_to_notify(pinned));
	if (child_start(child, self->target.role, &program, err) < 0)
		return -1;
	trial_begin(pinned, child);
	return 0;
}

/* A new address that cannot be had must not leave a task down that was running. */
static int hold_addresses(const json_t *manifest, struct err *err)
{
	json_t *listen = json_object_get(manifest, "listen");
	bool overlap = json_get_bool(manifest, "overlap");

	listeners_settle();
	if (listeners_hold(listen, overlap, err) == 0) {
		json_decref(self->listen);
		self->listen = json_incref(listen);
		return 0;
	}
	if (self->phase == PHASE_WAITING)
		return -1;
	log_error("task %s stays on its old addresses: %s", dirwatch_name(&self->dir), err->text);
	return listeners_hold(self->listen, overlap, err);
}

static int start_command(struct pinned *pinned, struct err *err)
{
	struct program program = program_command(self->command, &pinned->variables);

	if (hold_addresses(pinned->manifest, err) < 0)
		return -1;
	if (self->command->exec)
		program_execute(&program, -1);
	return start_child(self->target.child, pinned, err);
}

static void release_parent(struct pinned *pinned)
{
	if (is_to_notify(pinned)) {
		service_manager_open();
		service_manager_prepare(self->target.child, true);
	}
	keep_pid_release(pinned);
	trial_begin(pinned, NULL);
}

void start_on(struct pinned *pinned)
{
	const char *restarting = plan_restarting_file(pinned->manifest);
	struct err err;

	if (self->command->keep_pid)
		release_parent(pinned);
	if (target_is_foreign(&self->target) && !notifier_can_restart() && restarting) {
		log_error("task %s: %s has change_mode \"restart\", which needs --restart-command",
			  dirwatch_name(&self->dir), restarting);
		notifier_finish(NOTIFY_EXIT_USAGE);
	} else if (self->command->argv && start_command(pinned, &err) < 0) {
		log_error("%s", err.text);
		notifier_finish(NOTIFY_EXIT_FAILURE);
	} else {
		start_note(pinned);
		start_share_variables();
	}
}

/* Later generations are not waited for, or a secret that never rests would put it off for ever. */
bool start_has_files(bool allowed)
{
	int64_t announced = json_get_int(self->dir.status, "generation", 0);

	if (!allowed || !dirwatch_readable(&self->dir)) {
		self->ready_generation = INT64_MAX;
		return false;
	}
	if (announced < self->ready_generation)
		self->ready_generation = announced;
	return self->dir.latest->generation >= self->ready_generation;
}

msec_t start_timeout(void)
{
	if (self->command->timeout_ms)
		return self->command->timeout_ms;
	return msec_min(
		json_get_int(self->dir.status, "startup_timeout_ms", DEFAULT_STARTUP_TIMEOUT_MS),
		NEVER / 2);
}

/* A process that runs already, on the files that there are, needs to hear of their changes. */
static bool joins_late(void)
{
	struct err ignored;

	return !self->command->argv && !self->command->keep_pid && !self->command->timeout_ms &&
	       self->dir.latest && lacking_any(self->dir.status) &&
	       !lacking_file(self->dir.status, "withheld") &&
	       json_array_size(json_object_get(self->dir.latest->manifest, "files")) &&
	       target_find(&self->target, &ignored) == 0 && target_alive(&self->target);
}

/* The last notifier may have restarted the process, and not have lived to see it ready. */
static void join_process(const json_t *manifest)
{
	struct plan plan = plan_make(self->known, manifest, true);
	struct err ignored;

	if (json_object_get(manifest, "listen") || json_get_bool(manifest, "overlap"))
		log_warn("task %s: listen and overlap do nothing for a notifier that starts no "
			 "command",
			 dirwatch_name(&self->dir));
	if (self->command->restart_command && !plan.restart &&
	    target_find(&self->target, &ignored) == 0)
		trial_begin(self->acted, NULL);
	plan_free(&plan);
	service_manager_say_ready();
}

static void start_first(void)
{
	CLEANUP(plan_free) struct plan plan = plan_first(self->dir.latest->manifest);

	if (!dirwatch_ready(&self->dir))
		lacking_log_waiting(&self->dir);
	start_on(self->dir.latest);
	if (self->phase != PHASE_RUNNING)
		return;
	delivery_add(&self->delivery, &plan, self->acted);
	making_up_begin();
	if (!self->command->argv && !self->command->keep_pid)
		join_process(self->acted->manifest);
}

static void time_out(void)
{
	char text[CLOCK_TEXT_SIZE];

	if (!self->looked_last)
		dirwatch_look(&self->dir);
	self->looked_last = true;
	if (placing_is_under_way() ||
	    (self->dir.outdated && !notifier_due(self->dir.looking_since + LAST_LOOK_MS)))
		return;
	clock_format_duration(start_timeout(), text);
	if (notifier_why_unregistered()) {
		log_error("the task is not registered after %s: %s", text,
			  notifier_why_unregistered());
	} else {
		log_error("task %s is not ready after %s:", dirwatch_name(&self->dir), text);
		lacking_log_each(&self->dir);
	}
	notifier_finish(NOTIFY_EXIT_FAILURE);
}

static void keep_waiting(void)
{
	bool explain = notifier_time_to_explain();

	if (explain && notifier_why_unregistered())
		log_info("waiting to register the task: %s", notifier_why_unregistered());
	else if (explain)
		lacking_log_waiting(&self->dir);
	/* These reads also tell the daemon that somebody is waiting. */
	dirwatch_look_by(&self->dir, timer_now() + SECOND / 2);
}

void step_waiting(void)
{
	/* A little early, so that the exit too falls within the timeout. */
	msec_t deadline = self->phase_since + start_timeout() - msec_min(start_timeout() / 20, 200);

	if (ending_pid_has_ended()) {
		notifier_finish(EXIT_SUCCESS);
	} else if (!notifier_why_unregistered() &&
		   (!self->dir.id || dirwatch_answers(&self->dir)) &&
		   start_has_files(dirwatch_ready(&self->dir) || joins_late()) &&
		   placing_is_done()) {
		start_first();
	} else if (self->dir.refused && !self->dir.outdated && !notifier_why_unregistered()) {
		log_error("refusing %s", self->dir.trouble.text);
		notifier_finish(NOTIFY_EXIT_FAILURE);
	} else if (notifier_due(deadline)) {
		time_out();
	} else {
		keep_waiting();
	}
}
