/* How an injected task is restarted after a change: in its group's turn, and by Nomad. */
#include "backend/base/limits.h"
#include "mount/inject/task.h"

#define DEFAULT_KILL_TIMEOUT_MS (5 * SECOND)
#define DEFAULT_MAX_KILL_TIMEOUT_MS (30 * SECOND)
#define DEFAULT_PROGRESS_DEADLINE_MS (10 * MINUTE)
/* A drain may take this much of a kill_timeout that max_kill_timeout leaves no room beside. */
#define LEAST_DRAIN_MS (10 * SECOND)
/* Only Nomad's servers know how many there are. */
#define ASSUMED_NODES 16

static bool mode_restarts(const json_t *block)
{
	return !*member_text(block, "ChangeMode") ||
	       streq(member_text(block, "ChangeMode"), "restart");
}

static bool has_block_that_restarts(const struct job_task *task)
{
	const json_t *vault = json_object_get(task->json, "Vault");

	EACH_TEMPLATE(template, task)
		if (template->moves && mode_restarts(template->json) &&
		    !json_get_bool(template->json, "Once"))
			return true;
	return body_has_token(task) && mode_restarts(vault) &&
	       !json_get_bool(vault, "AllowTokenExpiration");
}

bool restarts_apply(const struct job_task *task)
{
	return task_is_lasting(task->json) && has_block_that_restarts(task);
}

/* The size is in a template, so a new one replaces every allocation. Most new counts keep it. */
int64_t restarts_group_size(const struct job_task *task)
{
	int64_t count = json_get_int(task->group, "Count", 1), size = 1;
	int64_t most = json_get_int(json_object_get(task->group, "Scaling"), "Max", 1);

	if (streq(member_text(task->job, "Type"), "system"))
		count = ASSUMED_NODES;
	if (most > count)
		count = most;
	if (task_is_batch(task) || count <= 1)
		return 0;
	while (size < count && size < LIMIT_GROUP_SIZE)
		size *= 2;
	size *= (int64_t)(task->restarting_tasks ? task->restarting_tasks : 1);
	return size < LIMIT_GROUP_SIZE ? size : LIMIT_GROUP_SIZE;
}

static bool has_own_service(const struct job_task *task)
{
	return json_array_size(json_object_get(task->json, "Services"));
}

static bool has_group_service(const struct job_task *task)
{
	const json_t *service;
	size_t i;

	json_array_foreach(json_object_get(task->group, "Services"), i, service)
		if (!*member_text(service, "TaskName") ||
		    streq(member_text(service, "TaskName"), task->name))
			return true;
	return false;
}

bool restarts_by_nomad(const struct job_task *task)
{
	return has_own_service(task) || has_group_service(task);
}

static msec_t kill_timeout(const struct job_task *task)
{
	msec_t own = member_duration(task->json, "KillTimeout");

	return own ? own : DEFAULT_KILL_TIMEOUT_MS;
}

static msec_t wanted_drain(const struct job_task *task)
{
	msec_t own = member_duration(task->json, "ShutdownDelay");

	if (!has_own_service(task))
		return 0;
	return own ? own : member_duration(task->group, "ShutdownDelay");
}

/* Nomad refuses a kill_timeout beyond progress_deadline. */
msec_t restarts_drain(const struct job_task *task)
{
	msec_t progress =
		task_duration(task, "Update", "ProgressDeadline", DEFAULT_PROGRESS_DEADLINE_MS);
	msec_t room = msec_max(DEFAULT_MAX_KILL_TIMEOUT_MS - kill_timeout(task), LEAST_DRAIN_MS);

	if (progress)
		room = msec_min(room, msec_max(progress - kill_timeout(task), 0));
	return msec_min(wanted_drain(task), room);
}

static void note(struct job_task *task, const char *before, msec_t duration, const char *after)
{
	char text[CLOCK_TEXT_SIZE];

	json_array_append_new(
		task->notes,
		json_sprintf("%s %s%s", before, clock_format_duration(duration, text), after));
}

void restarts_rewrite(struct job_task *task)
{
	msec_t drain = restarts_drain(task), total = kill_timeout(task) + drain;

	if (has_group_service(task))
		json_array_append_new(
			task->notes,
			json_string("Nomad keeps a group's service registered while one task "
				    "restarts; only a service in the task is drained"));
	if (drain < wanted_drain(task))
		note(task, "a restart after a change drains for only", drain,
		     ", since Nomad counts that against kill_timeout");
	if (!drain || total > INT64_MAX / NANOSECONDS_PER_MS)
		return;
	json_object_set_new(task->json, "KillTimeout", json_integer(total * NANOSECONDS_PER_MS));
	note(task, "kill_timeout is raised to", total,
	     total > DEFAULT_MAX_KILL_TIMEOUT_MS ? ", to leave room for the drain; the clients' "
						   "max_kill_timeout must allow that"
						 : ", to leave room for the drain");
}
