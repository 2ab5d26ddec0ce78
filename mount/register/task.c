#include "mount/register/task.h"

#include "backend/base/digest.h"
#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/register/client.h"
#include "mount/register/identity.h"
#include "mount/register/register.h"
#include "mount/tasks/records.h"
#include "mount/tasks/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define DEFAULT_MAX_TASKS 2048
#define DEFAULT_MAX_TASKS_PER_USER 512
/* Of a task that `task rm` removed, for as long as its notifier runs. */
#define BARRED_PREFIX "barred-"
#define BARRED_FORMAT 1

static LIST_HEAD(, sandbox_task) tasks;

static bool lingers(const struct sandbox_task *task)
{
	return timer_pending(&task->linger);
}

/* NULL after `task rm`. */
static struct task_entry *entry_of(const struct sandbox_task *task)
{
	struct task_entry *entry = tasks_find(task->name);

	return entry && entry->origin == ORIGIN_SANDBOX ? entry : NULL;
}

struct sandbox_task *sandbox_task_of(const struct sandbox_process *process)
{
	struct sandbox_task *task;

	LIST_FOREACH(task, &tasks, link)
		if (sandbox_process_same(&task->process, process))
			return task;
	return NULL;
}

static const struct quota {
	const char *setting;
	long long fallback;
	bool per_user;
} quotas[] = {
	{ "sandbox_max_tasks_per_user", DEFAULT_MAX_TASKS_PER_USER, true },
	{ "sandbox_max_tasks", DEFAULT_MAX_TASKS, false },
};

/* If the quota is used up, `*yielding` is the task that would make way: the next to end anyway. */
static int check_quota(const struct quota *quota, uid_t uid, struct sandbox_task **yielding,
		       struct err *err)
{
	long long most = json_get_int(tasks_config(), quota->setting, quota->fallback), count = 0;
	struct sandbox_task *task, *first = NULL;

	LIST_FOREACH(task, &tasks, link) {
		if (quota->per_user && task->process.uid != uid)
			continue;
		count++;
		if (lingers(task) && (!first || timer_at(&task->linger) < timer_at(&first->linger)))
			first = task;
	}
	*yielding = count >= most ? first : NULL;
	if (count < most || first)
		return 0;
	if (quota->per_user)
		return err_set(err, "uid %u has its limit of %lld tasks (%s)", uid, most,
			       quota->setting);
	return err_set(err, "the host has its limit of %lld tasks (%s)", most, quota->setting);
}

int sandbox_task_check_room(uid_t uid, struct err *err)
{
	struct sandbox_task *yielding;

	for (size_t i = 0; i < ARRAY_LEN(quotas); i++)
		if (check_quota(&quotas[i], uid, &yielding, err) < 0)
			return -1;
	return 0;
}

static int make_room(uid_t uid, struct err *err)
{
	struct sandbox_task *yielding;

	for (size_t i = 0; i < ARRAY_LEN(quotas); i++) {
		if (check_quota(&quotas[i], uid, &yielding, err) < 0)
			return -1;
		if (yielding)
			sandbox_task_end(yielding);
	}
	return 0;
}

static struct sandbox_task *new_task(const char *name, uid_t uid)
{
	struct sandbox_task *task = NEW(struct sandbox_task);

	task->name = xstrdup(name);
	task->process = (struct sandbox_process){ .uid = uid, .pidfd = -1 };
	task->changed_at = timer_now();
	LIST_INSERT_HEAD(&tasks, task, link);
	return task;
}

static void forget_notifier(struct sandbox_task *task)
{
	sandbox_clients_drop(&task->process, NULL);
	loop_unwatch(&task->exit);
	fd_close(&task->process.pidfd);
	task->process = (struct sandbox_process){ .uid = task->process.uid, .pidfd = -1 };
}

static char *barred_record(const char *name)
{
	return xasprintf(BARRED_PREFIX "%s", digest_bytes(NULL, name, strlen(name)).hex);
}

static void free_task(struct sandbox_task *task)
{
	AUTO_FREE char *record = barred_record(task->name);

	records_interface()->remove(records_interface(), record);
	forget_notifier(task);
	timer_cancel(&task->linger);
	LIST_REMOVE(task, link);
	free(task->name);
	free(task);
}

void sandbox_task_end(struct sandbox_task *task)
{
	if (entry_of(task)) {
		log_info("task %s has ended", task->name);
		tasks_remove(entry_of(task));
	}
	free_task(task);
}

static void on_linger_over(struct timer *timer)
{
	sandbox_task_end(container_of(timer, struct sandbox_task, linger));
}

/* Its notifier is gone. The end is stored by the wall clock, which outlasts a reboot. */
static void linger_or_end(struct sandbox_task *task)
{
	struct task_entry *entry = entry_of(task);
	msec_t linger_ms = entry ? task_spec(entry->task)->linger_ms : 0, now = clock_wall();
	msec_t until = entry ? json_get_int(entry->note, NOTE_LINGER_ENDS, NEVER) : 0;
	char text[CLOCK_TEXT_SIZE];

	until = msec_min(until, now + linger_ms);
	if (until <= now) {
		sandbox_task_end(task);
		return;
	}
	log_info("task %s has stopped, and keeps its leases for %s", task->name,
		 clock_format_duration(until - now, text));
	forget_notifier(task);
	timer_set(&task->linger, timer_now() + until - now, on_linger_over);
	tasks_set_note(entry, json_pack("{s:I}", NOTE_LINGER_ENDS, (json_int_t)until));
}

static void on_exit_of_notifier(struct io *io, uint32_t events UNUSED)
{
	linger_or_end(container_of(io, struct sandbox_task, exit));
}

static int follow(struct sandbox_task *task, const struct sandbox_process *known,
		  const void *cookie, struct err *err)
{
	struct sandbox_process process = *known;

	if (sandbox_process_check(known, err) < 0)
		return -1;
	if ((process.pidfd = fcntl(known->pidfd, F_DUPFD_CLOEXEC, 0)) < 0)
		return err_sys(err, "cannot follow process %d", known->pid);
	process.uid = task->process.uid;
	task->process = process;
	task->links = 0;
	memcpy(task->cookie, cookie, sizeof(task->cookie));
	timer_cancel(&task->linger);
	loop_watch(&task->exit, process.pidfd, EPOLLIN, on_exit_of_notifier);
	return 0;
}

static json_t *note_of(const struct sandbox_task *task)
{
	return json_pack("{s:s, s:i, s:I, s:o}", "boot_id", clock_boot_id(), "pid",
			 task->process.pid, "started", (json_int_t)task->process.started, "cookie",
			 json_bytes(task->cookie, sizeof(task->cookie)));
}

struct sandbox_task *sandbox_task_add(const struct sandbox_process *process, const void *cookie,
				      struct task_spec *spec, struct err *err)
{
	AUTO_JSON json_t *note = NULL;
	struct sandbox_task *task = NULL;

	if (make_room(process->uid, err) == 0 && tasks_check_room(spec->name, 1, err) == 0)
		task = new_task(spec->name, process->uid);
	if (!task || follow(task, process, cookie, err) < 0) {
		if (task)
			free_task(task);
		task_spec_free(spec);
		return NULL;
	}
	log_info("task %s has registered, as uid %u", task->name, process->uid);
	note = note_of(task);
	tasks_add(spec, ORIGIN_SANDBOX, note);
	return task;
}

struct sandbox_task *sandbox_task_lingering(const struct task_spec *spec)
{
	struct sandbox_task *task;

	LIST_FOREACH(task, &tasks, link)
		if (lingers(task) && entry_of(task) &&
		    sandbox_identity_same(task_spec(entry_of(task)->task), spec))
			return task;
	return NULL;
}

int sandbox_task_resume(struct sandbox_task *task, const struct sandbox_process *process,
			const void *cookie, struct err *err)
{
	if (follow(task, process, cookie, err) < 0)
		return -1;
	log_info("task %s has resumed, as process %d", task->name, process->pid);
	task->changed_at = 0;
	tasks_set_note(entry_of(task), note_of(task));
	return 0;
}

void sandbox_bar(const struct task_entry *entry)
{
	AUTO_FREE char *name = barred_record(entry->name);
	AUTO_JSON json_t *record = NULL;

	if (entry->origin != ORIGIN_SANDBOX || !json_object_get(entry->note, "pid"))
		return;
	record = json_pack("{s:i, s:s, s:I, s:O}", "format", BARRED_FORMAT, "name", entry->name,
			   "uid", (json_int_t)task_spec(entry->task)->uid, "note", entry->note);
	records_interface()->put(records_interface(), name, record);
}

/* The error's code is ESRCH if the process that `known` describes has ended. */
static int follow_again(struct sandbox_task *task, const struct sandbox_process *known,
			const void *cookie, struct err *err)
{
	struct sandbox_process process = { 0 };
	int result = sandbox_process_open(known->pid, &process, err);

	if (result == 0 && !sandbox_process_same(&process, known))
		result = err_code(err, ESRCH, "process %d has ended", known->pid);
	if (result == 0)
		result = follow(task, &process, cookie, err);
	fd_close(&process.pidfd);
	return result;
}

static void restore(const char *name, uid_t uid, const json_t *note)
{
	struct sandbox_task *task = new_task(name, uid);
	AUTO_BUF struct buf cookie = { 0 };
	struct sandbox_process known = {
		.pid = (pid_t)json_get_int(note, "pid", 0),
		.started = (uint64_t)json_get_int(note, "started", 0),
	};
	struct err err = { ESRCH, "" };

	if (streq(json_get_str(note, "boot_id"), clock_boot_id()) &&
	    json_to_bytes(json_object_get(note, "cookie"), &cookie) &&
	    cookie.len == PROTOCOL_COOKIE_BYTES &&
	    follow_again(task, &known, cookie.data, &err) == 0)
		return;
	/* Only a certain end is worth revoking what a task may still be using. */
	if (err.code != ESRCH) {
		log_error("task %s: cannot follow its notifier: %s", name, err.text);
		free_task(task);
		return;
	}
	if (known.pid && entry_of(task))
		log_info("task %s ended while the daemon was away", name);
	linger_or_end(task);
}

static void restore_barred(const char *record_name)
{
	AUTO_JSON json_t *record = records_get(record_name).json;
	const char *name = json_get_str(record, "name");
	struct task_entry *entry = tasks_find(name);

	if (json_get_int(record, "format", 0) != BARRED_FORMAT || !name)
		return;
	/* The last worker died in the middle of the removal. */
	if (entry && entry->origin == ORIGIN_SANDBOX)
		tasks_remove(entry);
	restore(name, (uid_t)json_get_int(record, "uid", 0), json_object_get(record, "note"));
}

void sandbox_restore(void)
{
	CLEANUP(records_free_names) char **barred = records_names(BARRED_PREFIX);
	AUTO_FREE struct task_entry **all = NULL;

	for (size_t i = 0; barred[i]; i++)
		restore_barred(barred[i]);
	all = tasks_all();
	for (size_t i = 0; all[i]; i++)
		if (all[i]->origin == ORIGIN_SANDBOX)
			restore(all[i]->name, task_spec(all[i]->task)->uid, all[i]->note);
}
