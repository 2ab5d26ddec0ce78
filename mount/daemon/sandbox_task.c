#include "mount/daemon/sandbox_task.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/daemon/sandbox.h"
#include "mount/daemon/sandbox_client.h"
#include "mount/daemon/worker.h"

#include <errno.h>
#include <string.h>

#define DEFAULT_MAX_TASKS 2048
#define DEFAULT_MAX_TASKS_PER_USER 512

static LIST_HEAD(, sandbox_task) tasks;

struct sandbox_task *sandbox_task_of(const struct sandbox_process *process)
{
	struct sandbox_task *task;

	LIST_FOREACH(task, &tasks, link)
		if (sandbox_process_same(&task->process, process))
			return task;
	return NULL;
}

int sandbox_task_check_room(uid_t uid, struct err *err)
{
	long long most = json_get_int(worker_config(), "sandbox_max_tasks", DEFAULT_MAX_TASKS);
	long long most_own = json_get_int(worker_config(), "sandbox_max_tasks_per_user",
					  DEFAULT_MAX_TASKS_PER_USER);
	const struct sandbox_task *task;
	long long all = 0, own = 0;

	LIST_FOREACH(task, &tasks, link) {
		all++;
		own += task->process.uid == uid;
	}
	if (own >= most_own)
		return err_set(err,
			       "uid %u has its limit of %lld tasks (sandbox_max_tasks_per_user)",
			       uid, most_own);
	if (all >= most)
		return err_set(err, "the host has its limit of %lld tasks (sandbox_max_tasks)",
			       most);
	return 0;
}

void sandbox_task_end(struct sandbox_task *task)
{
	struct task_entry *entry = tasks_find(task->name);

	if (entry && entry->origin == ORIGIN_SANDBOX) {
		log_info("task %s has ended", task->name);
		tasks_remove(entry);
	}
	sandbox_clients_drop(&task->process, NULL);
	LIST_REMOVE(task, link);
	loop_unwatch(&task->exit);
	fd_close(&task->process.pidfd);
	free(task->name);
	free(task);
}

static void on_exit_of_notifier(struct io *io, uint32_t events UNUSED)
{
	sandbox_task_end(container_of(io, struct sandbox_task, exit));
}

/* The error's code is ESRCH if the process that `known` describes has ended. */
static struct sandbox_task *follow(const char *name, const struct sandbox_process *known,
				   const void *cookie, struct err *err)
{
	struct sandbox_process process;
	struct sandbox_task *task;

	if (sandbox_process_open(known->pid, &process, err) < 0)
		return NULL;
	if (!sandbox_process_same(&process, known)) {
		fd_close(&process.pidfd);
		err_code(err, ESRCH, "process %d has ended", known->pid);
		return NULL;
	}
	task = NEW(struct sandbox_task);
	task->name = xstrdup(name);
	task->process = process;
	task->process.uid = known->uid;
	task->changed_at = timer_now();
	memcpy(task->cookie, cookie, sizeof(task->cookie));
	LIST_INSERT_HEAD(&tasks, task, link);
	loop_watch(&task->exit, process.pidfd, EPOLLIN, on_exit_of_notifier);
	return task;
}

struct sandbox_task *sandbox_task_add(const struct sandbox_process *process, const void *cookie,
				      struct task_spec *spec, struct err *err)
{
	AUTO_JSON json_t *note = json_pack(
		"{s:s, s:i, s:I, s:o}", "boot_id", clock_boot_id(), "pid", process->pid, "started",
		(json_int_t)process->started, "cookie", json_bytes(cookie, PROTOCOL_COOKIE_BYTES));
	struct sandbox_task *task;

	if (sandbox_task_check_room(process->uid, err) < 0 ||
	    tasks_check_room(spec->name, 1, err) < 0 ||
	    !(task = follow(spec->name, process, cookie, err))) {
		task_spec_free(spec);
		return NULL;
	}
	log_info("task %s has registered, as uid %u", task->name, process->uid);
	tasks_add(spec, ORIGIN_SANDBOX, note);
	return task;
}

static void restore(struct task_entry *entry)
{
	AUTO_BUF struct buf cookie = { 0 };
	struct sandbox_process known = {
		.pid = (pid_t)json_get_int(entry->note, "pid", 0),
		.started = (uint64_t)json_get_int(entry->note, "started", 0),
		.uid = task_spec(entry->task)->uid,
	};
	struct err err = { ESRCH, "" };

	if (streq(json_get_str(entry->note, "boot_id"), clock_boot_id()) &&
	    json_to_bytes(json_object_get(entry->note, "cookie"), &cookie) &&
	    cookie.len == PROTOCOL_COOKIE_BYTES && follow(entry->name, &known, cookie.data, &err))
		return;
	/* Only a certain end is worth revoking what a task may still be using. */
	if (err.code != ESRCH) {
		log_error("task %s: cannot follow its notifier: %s", entry->name, err.text);
		return;
	}
	log_info("task %s ended while the daemon was away", entry->name);
	tasks_remove(entry);
}

void sandbox_restore(void)
{
	AUTO_FREE struct task_entry **all = tasks_all();

	for (size_t i = 0; all[i]; i++)
		if (all[i]->origin == ORIGIN_SANDBOX)
			restore(all[i]);
}
