/*
 * The control protocol. Each line is a request to the real handlers, tasks and tree. This file
 * takes the place of worker.c, with providers that never answer, and of job.c, with no threads.
 */
#include "backend/base/arena.h"
#include "backend/base/log.h"
#include "fs/fuse/tree.h"
#include "mount/control/commands.h"
#include "mount/control/control.h"
#include "mount/tasks/records.h"
#include "mount/tasks/tasks.h"

#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

static struct launch launch;
static struct engine *engine;

static void refuse_reload(void (*done)(void *, const struct err *), void *context)
{
	done(context, &(struct err){ .text = "not while fuzzing" });
}

static void ignore_unmount(bool revoke UNUSED)
{
}

static bool has_finished(void)
{
	return true;
}

static void ignore_removal(const struct task_entry *entry UNUSED)
{
}

static void hang_up(int client)
{
	close(client);
}

static pid_t no_keeper(void)
{
	return 0;
}

static void ignore_labels(const char *task UNUSED, const json_t *labels UNUSED)
{
}

static void ignore_end(const char *task UNUSED)
{
}

static void ignore_call(struct provider *provider UNUSED, struct call *call UNUSED)
{
}

static void ignore_close(struct provider *provider UNUSED)
{
}

static struct provider *open_silent_provider(json_t *server UNUSED)
{
	static const struct provider_ops ops = { .send = ignore_call,
						 .cancel = ignore_call,
						 .close = ignore_close };
	static struct provider silent = { &ops };

	return &silent;
}

struct queued_job {
	struct timer timer;
	struct job *job;
};

static void run_job(struct timer *timer)
{
	AUTO_FREE struct queued_job *queued = container_of(timer, struct queued_job, timer);

	queued->job->run(queued->job);
	queued->job->done(queued->job);
}

void job_submit(enum job_lane lane UNUSED, struct job *job)
{
	struct queued_job *queued = NEW(struct queued_job);

	queued->job = job;
	timer_set(&queued->timer, timer_now(), run_job);
}

/* The job still runs, as it does when a thread has begun it. */
void job_cancel(struct job *job)
{
	job->cancelled = true;
}

static void compute(struct job *job)
{
	job_submit(JOB_COMPUTE, job);
}

static void on_settled(uint64_t ticket)
{
	engine_records_settled(engine, ticket);
}

static void discard(const char *line UNUSED, size_t len UNUSED)
{
}

static void stay_ready(struct io *io UNUSED, uint32_t events UNUSED)
{
}

static void start(void)
{
	static struct io never_wait;
	static struct engine_host engine_host = { .open_provider = open_silent_provider,
						  .instance = "daemon" };
	static const struct commands_host commands = { refuse_reload, ignore_unmount,
						       has_finished,  ignore_removal,
						       hang_up,       hang_up,
						       no_keeper,     NULL };
	struct tasks_setup setup = {
		&launch, "/nonexistent", { .compute = compute }, { ignore_labels, ignore_end }
	};
	AUTO_JSON json_t *config = NULL;
	struct err err;

	launch = launch_from_json(json_pack("{s:s, s:s, s:s, s:[]}", "state_dir", "/nonexistent",
					    "instance", "daemon", "mountpoint", "/mnt",
					    "config_paths"));
	config = json_pack("{s:s, s:[]}", "provider", "local", "tasks");
	log_set_sink(discard);
	if (sodium_init() < 0 || loop_init(&err) < 0 ||
	    arena_attach(arena_create(&err), &err) < 0 || records_start(NULL, on_settled, &err) < 0)
		abort();
	loop_watch(&never_wait, eventfd(1, 0), EPOLLIN, stay_ready);
	engine_host.records = setup.host.records = records_interface();
	engine = setup.host.engine = engine_new(&engine_host);
	taskdir_load_tree(geteuid(), getegid(), false);
	taskdir_load_rest();
	tasks_restore(&setup, config);
	commands_start(-1, geteuid(), &commands);
	/* The kernel never saw this tree, so no change needs a publisher. */
	tree_node(TREE_ROOT)->record->flags = 0;
}

/* A request that waits for a provider is given a few turns, and ends when its task does. */
static void ask(const char *line, size_t len)
{
	struct pollfd reply = { .events = POLLIN };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
		abort();
	reply.fd = ends[0];
	control_serve(ends[1]);
	send(ends[0], line, len, 0);
	send(ends[0], "\n", 1, 0);
	for (int turn = 0; turn < 8 && poll(&reply, 1, 0) == 0; turn++) {
		loop_turn();
		control_review();
	}
	close(ends[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *line = (const char *)data, *end = line + size;
	AUTO_FREE struct task_entry **tasks = NULL;

	if (!engine)
		start();
	for (int count = 0; line < end && count < 8; count++) {
		const char *newline = memchr(line, '\n', (size_t)(end - line));

		ask(line, (size_t)((newline ? newline : end) - line));
		line = newline ? newline + 1 : end;
	}
	tasks = tasks_all();
	for (size_t i = 0; tasks[i]; i++)
		tasks_remove(tasks[i]);
	return 0;
}
