/*
 * A request goes through these stages: parse, prove, examine (for a new process), apply, mount (on
 * a new connection, or for links), answer. Its task may end between any two, so each looks it up
 * again.
 */
#include "mount/register/register.h"

#include "backend/base/job.h"
#include "mount/register/client.h"
#include "mount/register/identity.h"
#include "mount/register/mount.h"
#include "mount/register/nomad_keys.h"
#include "mount/register/spec.h"
#include "mount/register/task.h"
#include "mount/tasks/tasks.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#define CHANGE_INTERVAL_MS SECOND
/* A mount costs a fork, so a caller waits this long after one that failed, or to repeat one. */
#define MOUNT_PAUSE_MS 250
/* A renderer that takes longer than the first is replaced by one that holds up no other spec. */
#define FIRST_PARSE_LIMIT_MS SECOND
#define PARSE_LIMIT_MS (30 * SECOND)

struct registration {
	struct sandbox_client *client;
	const void *cookie;
	struct sandbox_caller caller;
	struct task_spec *spec;
	struct buf needs;
	struct err err;
	enum refusal refusal; /* one that is delayed */
	bool is_parsed, added, renderer_failed;

	struct job job;
	struct keys_wait keys;
	struct timer delay;
	struct sandbox_mount mount;
	TAILQ_ENTRY(registration) link;
};

/* The first is being parsed. One at a time, so that the threads that render stay free. */
static TAILQ_HEAD(, registration) unparsed = TAILQ_HEAD_INITIALIZER(unparsed);
static TAILQ_HEAD(, registration) parsed = TAILQ_HEAD_INITIALIZER(parsed);

static void release(struct registration *request)
{
	if (request->is_parsed)
		TAILQ_REMOVE(&parsed, request, link);
	if (request->spec)
		task_spec_free(request->spec);
	free(request->caller.name);
	free(request->caller.uid_map);
	free(request->caller.gid_map);
	buf_free(&request->needs);
	free(request);
}

static void refuse(struct registration *request, enum refusal refusal)
{
	sandbox_client_refuse(request->client, refusal, &request->err);
	release(request);
}

/* Sets `*task` to the caller's task or NULL. If that may not be touched, refuses and returns -1. */
static int recognise(struct registration *request, struct sandbox_task **task)
{
	enum refusal refusal = REFUSAL_FAILED;

	*task = sandbox_task_of(&request->client->process);
	if (tasks_are_stopping()) {
		refusal = REFUSAL_TRY_AGAIN;
		err_set(&request->err, "the daemon is stopping");
	} else if (*task &&
		   ((*task)->process.uid != request->client->process.uid ||
		    sodium_memcmp((*task)->cookie, request->cookie, PROTOCOL_COOKIE_BYTES))) {
		err_set(&request->err, "another notifier has registered a task from this process");
	} else if (*task && !tasks_find((*task)->name)) {
		err_set(&request->err, "task %s was removed", (*task)->name);
	} else if (*task ||
		   sandbox_task_check_room(request->client->process.uid, &request->err) == 0) {
		return 0;
	}
	refuse(request, refusal);
	return -1;
}

static void answer(struct registration *request)
{
	struct sandbox_client *client = request->client;
	const struct sandbox_task *task = sandbox_task_of(&client->process);
	AUTO_BUF struct buf message = { 0 };

	if (!task) {
		err_set(&request->err, "the caller has ended");
		refuse(request, REFUSAL_FAILED);
		return;
	}
	sandbox_clients_drop(&client->process, client);
	client->has_task = true;
	protocol_begin(&message, MESSAGE_MOUNTED);
	protocol_add_str(&message, TAG_TEXT, task->name);
	sandbox_client_answer(client, &message);
	release(request);
}

static void on_pause_over(struct timer *timer)
{
	struct registration *request = container_of(timer, struct registration, delay);
	struct sandbox_task *task = sandbox_task_of(&request->client->process);
	bool ends = task && request->added && request->refusal != REFUSAL_TRY_AGAIN;

	refuse(request, request->refusal);
	if (ends)
		sandbox_task_end(task);
}

static void refuse_mount(struct registration *request, const struct err *why)
{
	/* An overloaded host looks the same as a mount point that hangs. */
	if (why->code == ETIMEDOUT)
		request->refusal = REFUSAL_TRY_AGAIN;
	else
		request->refusal = why->code == EAGAIN ? REFUSAL_REOPEN : REFUSAL_FAILED;
	err_set(&request->err, "%s: %s",
		request->mount.link_count ? "cannot mount a link" : "cannot use the mount point",
		why->text);
	timer_set(&request->delay, timer_now() + MOUNT_PAUSE_MS, on_pause_over);
}

static void start_mount(struct registration *request, const char *source,
			void (*done)(struct sandbox_mount *, const struct err *))
{
	request->mount.source = source;
	request->mount.done = done;
	if (sandbox_mount_start(&request->mount, &request->err) < 0)
		refuse(request, REFUSAL_TRY_AGAIN);
}

static void on_mounted(struct sandbox_mount *mount, const struct err *err)
{
	struct registration *request = container_of(mount, struct registration, mount);

	if (err)
		refuse_mount(request, err);
	else
		answer(request);
}

static bool has_programs(const struct task_spec *spec)
{
	for (size_t i = 0; i < spec->block_count; i++)
		if (spec->blocks[i].mode & 0111)
			return true;
	return false;
}

static void mount_task(struct registration *request, struct sandbox_task *task)
{
	const struct protocol_message *message = &request->client->request;
	struct protocol_bytes path = protocol_find(message, TAG_MOUNT_PATH);
	const struct task_entry *entry = tasks_find(task->name);
	AUTO_FREE char *source = tasks_directory(entry), *seen_at = xmemdup(path.data, path.len);
	struct sandbox_link links[PROTOCOL_LINKS];
	int count = sandbox_spec_links(message, task_spec(entry->task), links, &request->err);

	if (count > 0 && (task->links += (size_t)count) > PROTOCOL_LINKS_IN_ALL)
		count = err_set(&request->err, "more than the limit of %d mounted links",
				PROTOCOL_LINKS_IN_ALL);
	if (count < 0) {
		refuse(request, REFUSAL_FAILED);
	} else if (request->client->has_task && !count) {
		answer(request);
	} else {
		task->mounted_at = timer_now();
		request->mount.executable = has_programs(task_spec(entry->task));
		request->mount.links = links;
		request->mount.link_count = (size_t)count;
		request->mount.links_lead_to = seen_at;
		start_mount(request, source, on_mounted);
	}
}

static struct task_spec *take_spec(struct registration *request)
{
	struct task_spec *spec = request->spec;

	request->spec = NULL;
	return spec;
}

static void add(struct registration *request)
{
	struct sandbox_task *task = sandbox_task_add(&request->client->process, request->cookie,
						     take_spec(request), &request->err);

	request->added = true;
	if (task)
		mount_task(request, task);
	else
		refuse(request, REFUSAL_FAILED);
}

static void on_delay(struct timer *timer);

static void update(struct registration *request, struct sandbox_task *task)
{
	struct task_entry *entry = tasks_find(task->name);

	if (!streq(request->spec->name, task->name)) {
		err_set(&request->err, "task %s cannot change its name", task->name);
		refuse(request, REFUSAL_BAD_SPEC);
	} else if (json_equal(task_spec(entry->task)->json, request->spec->json)) {
		mount_task(request, task);
	} else if (timer_now() < task->changed_at + CHANGE_INTERVAL_MS) {
		timer_set(&request->delay, task->changed_at + CHANGE_INTERVAL_MS, on_delay);
	} else {
		task->changed_at = timer_now();
		tasks_update(entry, take_spec(request));
		mount_task(request, task);
	}
}

/* It keeps the name of its first start, by which its leases are known. */
static void resume(struct registration *request, struct sandbox_task *task)
{
	AUTO_JSON json_t *name = json_pack("{s:s}", "name", task->name);

	if (sandbox_task_resume(task, &request->client->process, request->cookie, &request->err) <
	    0) {
		refuse(request, REFUSAL_FAILED);
		return;
	}
	task_spec_amend(request->spec, name);
	update(request, task);
}

static void apply(struct registration *request)
{
	struct sandbox_task *task;

	if (recognise(request, &task) < 0)
		return;
	if (task && !request->client->has_task && timer_now() < task->mounted_at + MOUNT_PAUSE_MS)
		timer_set(&request->delay, task->mounted_at + MOUNT_PAUSE_MS, on_delay);
	else if (task)
		update(request, task);
	else if ((task = sandbox_task_lingering(request->spec)))
		resume(request, task);
	else
		add(request);
}

static void on_delay(struct timer *timer)
{
	apply(container_of(timer, struct registration, delay));
}

static void on_examined(struct sandbox_mount *mount, const struct err *err)
{
	struct registration *request = container_of(mount, struct registration, mount);

	if (err)
		refuse_mount(request, err);
	else
		apply(request);
}

static void examine(struct registration *request)
{
	/* First, so that a caller that is to be refused mints nothing. */
	if (sandbox_task_of(&request->client->process) || sandbox_task_lingering(request->spec))
		apply(request);
	else
		start_mount(request, NULL, on_examined);
}

static void on_keys(struct keys_wait *wait)
{
	struct registration *request = container_of(wait, struct registration, keys);

	sandbox_identity_prove(request->spec);
	examine(request);
}

static void parse(struct job *job)
{
	struct registration *request = container_of(job, struct registration, job);
	struct render_process process;

	render_process_start(&process, NULL);
	process.channel.deadline =
		clock_awake() + (job->slow ? PARSE_LIMIT_MS : FIRST_PARSE_LIMIT_MS);
	sandbox_spec_send(&process, &request->client->request, &request->caller);
	request->spec =
		sandbox_spec_receive(&process, &request->caller, &request->needs, &request->err);
	request->renderer_failed = process.channel.failed;
	render_process_end(&process, request->caller.name);
}

/* A spec counts towards its uid's budget from when it is parsed. Returns 0, or the refusal. */
static enum refusal check_budget(struct registration *request)
{
	const struct sandbox_process *process = &request->client->process;
	const struct sandbox_task *own = sandbox_task_of(process);
	const struct sandbox_task *last = own ? own : sandbox_task_lingering(request->spec);
	const struct task_entry *entry = last ? tasks_find(last->name) : NULL;
	const struct task *replaced = entry ? entry->task : NULL;
	const struct registration *other;
	size_t waiting = 0;

	if (task_check_budget(request->spec, replaced, 0, &request->err) < 0)
		return own ? REFUSAL_BAD_SPEC : REFUSAL_FAILED;
	TAILQ_FOREACH(other, &parsed, link) {
		if (other == request || !other->spec || other->client->process.uid != process->uid)
			continue;
		if (sandbox_process_same(&other->client->process, process)) {
			err_set(&request->err, "the caller has another request in progress");
			return REFUSAL_TRY_AGAIN;
		}
		waiting += other->spec->weight;
	}
	return task_check_budget(request->spec, replaced, waiting, &request->err) < 0
		       ? REFUSAL_TRY_AGAIN
		       : 0;
}

static void prove(struct registration *request)
{
	bool decided = sandbox_identity_prove(request->spec);
	enum refusal refusal = check_budget(request);

	if (refusal)
		refuse(request, refusal);
	else if (decided || !nomad_keys_await(&request->keys))
		examine(request);
}

static void on_parsed(struct job *job)
{
	struct registration *request = container_of(job, struct registration, job);

	if (!job->slow) {
		TAILQ_REMOVE(&unparsed, request, link);
		if (!TAILQ_EMPTY(&unparsed))
			job_submit(JOB_COMPUTE, &TAILQ_FIRST(&unparsed)->job);
	}
	if (!job->slow && request->renderer_failed && request->err.code == ETIME) {
		job->slow = true;
		job_submit(JOB_COMPUTE, job);
		return;
	}
	TAILQ_INSERT_TAIL(&parsed, request, link);
	request->is_parsed = true;
	if (request->needs.len) {
		sandbox_client_answer(request->client, &request->needs);
		release(request);
	} else if (!request->spec) {
		/* Any other refusal would end a running task that has only sent a new token. */
		refuse(request, request->renderer_failed ? REFUSAL_TRY_AGAIN : REFUSAL_BAD_SPEC);
	} else {
		prove(request);
	}
}

static struct sandbox_caller describe_caller(const struct sandbox_process *process)
{
	const struct sandbox_task *task = sandbox_task_of(process);

	return (struct sandbox_caller){
		.name = task ? xstrdup(strchr(task->name, '@') + 1)
			     : xasprintf("%d.%" PRIu64, process->pid, process->started),
		.uid = process->uid,
		.gid = process->gid,
		.uid_map = sandbox_process_id_map(process, "uid_map"),
		.gid_map = sandbox_process_id_map(process, "gid_map"),
	};
}

static void serve(struct sandbox_client *client)
{
	struct protocol_bytes cookie = protocol_find(&client->request, TAG_COOKIE);
	struct registration *request = NEW(struct registration);
	struct sandbox_task *task;

	*request = (struct registration){
		.client = client,
		.cookie = cookie.data,
		.caller = describe_caller(&client->process),
		.job = { .run = parse, .done = on_parsed, .sandboxed = true },
		.keys.done = on_keys,
		.mount.process = &client->process,
		.mount.connection = client->io.fd,
		.mount.descriptor = protocol_find_number(&client->request, TAG_MOUNT_POINT),
	};
	if (client->request.type != MESSAGE_REGISTER || cookie.len != PROTOCOL_COOKIE_BYTES ||
	    request->mount.descriptor < 0) {
		err_set(&request->err, "the request is malformed");
		refuse(request, REFUSAL_FAILED);
	} else if (recognise(request, &task) == 0) {
		TAILQ_INSERT_TAIL(&unparsed, request, link);
		if (TAILQ_FIRST(&unparsed) == request)
			job_submit(JOB_COMPUTE, &request->job);
	}
}

int sandbox_configure(const char *socket_path, struct err *err)
{
	return sandbox_listen(socket_path, serve, err) < 0 ? err_wrap(err, "sandbox_socket") : 0;
}
