#include "mount/control/commands.h"

#include "backend/base/log.h"
#include "mount/control/control.h"
#include "mount/tasks/records.h"
#include "mount/tasks/specs.h"
#include "mount/tasks/status.h"

#include <errno.h>

/* `task rm` returns after this long even if a revocation is still owed. */
#define REMOVAL_PATIENCE (2 * SECOND)
#define STORE_PATIENCE (5 * SECOND)

static const struct commands_host *host;

static const char *task_name(const struct control_request *request)
{
	const char *name = json_get_str(request->json, "task");

	return name ? name : "";
}

static void refuse_task(struct control_request *request)
{
	AUTO_FREE char *error = xasprintf("no task is named \"%s\"", task_name(request));

	control_reply(request, json_pack("{s:o, s:b}", "error", json_text(error), "no_task", true));
}

/* Fails the request if there is none. */
static struct task_entry *find_task(struct control_request *request)
{
	struct task_entry *entry = tasks_find(task_name(request));

	if (!entry)
		refuse_task(request);
	return entry;
}

static void succeed(struct control_request *request)
{
	control_reply(request, json_object());
}

static void on_gathered(void *request, json_t *status)
{
	control_reply_large(request, status);
}

static void handle_status(struct control_request *request)
{
	const char *name = json_get_str(request->json, "task");
	json_t *status = name ? status_of_tasks(name) : NULL;

	if (!name)
		status_gather(on_gathered, request);
	else if (status)
		control_reply(request, status);
	else
		refuse_task(request);
}

static void handle_info(struct control_request *request)
{
	control_reply(request, json_pack("{s:O*, s:o, s:O}", "unconfined", host->unconfined,
					 "mountpoint", json_text(tasks_launch()->mountpoint),
					 "provider", json_object_get(tasks_config(), "provider")));
}

static void handle_config(struct control_request *request)
{
	control_reply_large(request, json_pack("{s:o}", "config", records_get(RECORD_CONFIG).json));
}

static void handle_locate(struct control_request *request)
{
	const struct task_entry *entry = find_task(request);
	AUTO_FREE char *path = entry ? tasks_directory(entry) : NULL;

	if (entry)
		control_reply(request, json_pack("{s:o, s:i}", "directory", json_text(path),
						 "keeper_pid", host->keeper_pid()));
}

static bool wait_is_over(const struct task *task, bool until_applied)
{
	struct change_view change;
	AUTO_FREE char *ignored = NULL;

	if (!until_applied)
		return task_ready(task);
	if (!task_settled(task, NULL, &ignored))
		return false;
	change = task_change(task);
	return change.rejected || (task_ready(task) && change.applied != APPLIED_NO);
}

/* The reply is the task's status, and "timed_out" unless that is what the client waits for. */
static void review_wait(struct control_request *request, bool timed_out)
{
	const struct task_entry *entry = find_task(request);
	bool is_over = entry && wait_is_over(entry->task, json_get_bool(request->json, "applied"));
	json_t *status;

	if (!is_over && !(entry && timed_out))
		return;
	status = task_status(entry->task);
	json_object_set_new(status, "timed_out", json_boolean(!is_over));
	control_reply(request, status);
}

static void handle_wait(struct control_request *request)
{
	const struct task_entry *entry = find_task(request);
	msec_t timeout =
		msec_max(msec_min(json_get_int(request->json, "timeout_ms", 0), MINUTE), 0);

	if (!entry)
		return;
	task_want(entry->task, NULL, timer_now() + timeout);
	control_wait(request, timeout, review_wait);
}

static void review_settled(struct control_request *request, bool timed_out)
{
	const struct task_entry *entry = find_task(request);
	AUTO_FREE char *error = NULL;
	bool settled;

	if (!entry)
		return;
	settled = task_settled(entry->task, json_get_str(request->json, "block"), &error);
	if (settled && !error)
		succeed(request);
	else if (settled)
		control_fail(request, "task %s: %s", entry->name, error);
	else if (timed_out)
		control_fail(
			request,
			"task %s: no answer within its startup_timeout; the daemon keeps trying",
			entry->name);
}

static void handle_refresh(struct control_request *request)
{
	const struct task_entry *entry = find_task(request);

	if (!entry)
		return;
	task_refresh(entry->task);
	control_wait(request, task_spec(entry->task)->startup_timeout_ms, review_settled);
}

static void handle_rotate(struct control_request *request)
{
	const struct task_entry *entry = find_task(request);
	struct err err;

	if (!entry)
		return;
	if (task_rotate(entry->task, json_get_str(request->json, "block"),
			json_get_bool(request->json, "revoke_now"), &err) < 0)
		control_fail(request, "task %s: %s", entry->name, err.text);
	else
		control_wait(request, task_spec(entry->task)->startup_timeout_ms, review_settled);
}

static void review_stored(struct control_request *request, bool timed_out)
{
	if (timed_out || records_settled() >= request->ticket)
		succeed(request);
}

struct addition {
	struct job job;
	struct control_request *request;
	struct task_spec **specs;
	struct err err;
};

static void decode_addition(struct job *job)
{
	struct addition *addition = container_of(job, struct addition, job);

	addition->specs =
		specs_decode(json_object_get(addition->request->json, "tasks"), &addition->err);
}

static int check_addition(struct task_spec **specs, size_t count, struct err *err)
{
	AUTO_JSON json_t *names = json_object();

	if (tasks_are_stopping())
		return err_set(err, "the daemon is stopping");
	for (size_t i = 0; i < count; i++) {
		if (tasks_check_room(specs[i]->name, count, err) < 0)
			return -1;
		if (json_object_get(names, specs[i]->name))
			return err_set(err, "task %s is given twice", specs[i]->name);
		json_object_set_nocheck(names, specs[i]->name, json_true());
	}
	return 0;
}

static void finish_addition(struct job *job)
{
	AUTO_FREE struct addition *addition = container_of(job, struct addition, job);
	struct control_request *request = addition->request;
	size_t count = json_array_size(json_object_get(request->json, "tasks"));

	if (!addition->specs || check_addition(addition->specs, count, &addition->err) < 0) {
		specs_free(addition->specs);
		control_fail(request, "%s", addition->err.text);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		log_info("task %s: added", addition->specs[i]->name);
		request->ticket = tasks_add(addition->specs[i], ORIGIN_ADDED, NULL);
	}
	free(addition->specs);
	control_wait(request, STORE_PATIENCE, review_stored);
}

static void handle_add(struct control_request *request)
{
	struct addition *addition = NEW(struct addition);

	addition->job = (struct job){ .run = decode_addition, .done = finish_addition };
	addition->request = request;
	job_submit(JOB_COMPUTE, &addition->job);
}

static void review_removed(struct control_request *request, bool timed_out)
{
	bool shown = !tasks_find(task_name(request)) &&
		     taskdir_exists(TASKDIR_IN_ROOT, task_name(request));

	if (timed_out ||
	    (!shown && !engine_busy(tasks_engine()) && records_settled() >= request->ticket))
		succeed(request);
}

static void handle_remove(struct control_request *request)
{
	struct task_entry *entry = find_task(request);

	if (!entry)
		return;
	log_info("task %s: removed", entry->name);
	host->removing(entry);
	tasks_remove(entry);
	request->ticket = records_sync_all();
	control_wait(request, REMOVAL_PATIENCE, review_removed);
}

static void on_reloaded(void *request, const struct err *err)
{
	if (err)
		control_reply(request,
			      json_pack("{s:o, s:i, s:b}", "error", json_text(err->text), "exit",
					err->code == EINVAL ? 2 : 1, "retry", err->code == EAGAIN));
	else
		succeed(request);
}

static void handle_reload(struct control_request *request)
{
	host->reload(on_reloaded, request);
}

static void handle_upgrade(struct control_request *request)
{
	if (host->keeper_pid())
		host->upgrade(control_give_away(request));
	else
		control_fail(request,
			     "the keeper has died; `leasefs mount` takes over with the new binary");
}

static void reply_unmounting(struct control_request *request, json_t *reply)
{
	if (!host->keeper_pid())
		json_object_set_new(reply, "left_mounted", json_text(tasks_launch()->mountpoint));
	control_reply(request, reply);
}

/* `ticket` is the number of revocations that had been refused before. */
static void review_revoked(struct control_request *request, bool timed_out UNUSED)
{
	struct revocations left;

	if (!host->has_finished())
		return;
	left = engine_revocations(tasks_engine());
	reply_unmounting(request,
			 json_pack("{s:I, s:I, s:I}", "leases_left", (json_int_t)left.leases,
				   "tokens_left", (json_int_t)left.tokens, "refused",
				   (json_int_t)(left.refused - request->ticket)));
}

static void handle_unmount(struct control_request *request)
{
	bool revoke = json_get_bool(request->json, "revoke");

	request->ticket = engine_revocations(tasks_engine()).refused;
	host->unmount(revoke);
	if (revoke)
		control_wait(request, NEVER, review_revoked);
	else
		reply_unmounting(request, json_object());
}

static void handle_take_over(struct control_request *request)
{
	const struct launch *launch = tasks_launch();

	if (host->keeper_pid() ||
	    !streq(json_get_str(request->json, "mountpoint"), launch->mountpoint))
		control_fail(request, "a daemon is already running for %s, mounted on %s",
			     launch->state_dir, launch->mountpoint);
	else
		host->hand_over(control_give_away(request));
}

enum { FOR_RUN = 1, WHILE_STOPPING = 2 };

static const struct handler {
	const char *command;
	void (*handle)(struct control_request *request);
	unsigned allowed;
} handlers[] = {
	{ "status", handle_status, FOR_RUN | WHILE_STOPPING },
	{ "info", handle_info, WHILE_STOPPING },
	{ "config", handle_config, WHILE_STOPPING },
	{ "locate", handle_locate, WHILE_STOPPING },
	{ "wait", handle_wait, FOR_RUN | WHILE_STOPPING },
	{ "refresh", handle_refresh, FOR_RUN },
	{ "rotate", handle_rotate, FOR_RUN },
	{ "add", handle_add, 0 },
	{ "remove", handle_remove, 0 },
	{ "reload", handle_reload, 0 },
	{ "upgrade", handle_upgrade, 0 },
	{ "unmount", handle_unmount, WHILE_STOPPING },
	{ "take-over", handle_take_over, 0 },
};

static void handle(struct control_request *request)
{
	for (const struct handler *handler = handlers; handler < handlers + ARRAY_LEN(handlers);
	     handler++) {
		if (!streq(handler->command, json_get_str(request->json, "command")))
			continue;
		if (tasks_launch()->is_run && !(handler->allowed & FOR_RUN))
			control_fail(request, "`leasefs run` cannot be asked to %s",
				     handler->command);
		else if (tasks_are_stopping() && !(handler->allowed & WHILE_STOPPING))
			control_reply(request, json_pack("{s:s, s:b}", "error",
							 "the daemon is stopping", "retry", true));
		else
			handler->handle(request);
		return;
	}
	control_fail(request, "unknown request; if leasefs was updated, run `leasefs upgrade`");
}

void commands_start(int listener, uid_t owner, const struct commands_host *rest)
{
	host = rest;
	control_start(listener, owner, handle);
}
