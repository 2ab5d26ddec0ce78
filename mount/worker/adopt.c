#include "mount/worker/adopt.h"

#include "backend/base/file.h"
#include "backend/base/job.h"
#include "backend/base/log.h"
#include "backend/base/loop.h"
#include "mount/ipc/ask.h"
#include "mount/ipc/instance.h"
#include "mount/tasks/records.h"
#include "mount/tasks/tasks.h"

#include <sys/inotify.h>
#include <unistd.h>

/* A lock file is reported closed just before its lock goes. */
#define LOCK_RELEASE_DELAY 250

static struct search {
	struct job job;
	struct state *state;
	struct state_change *found;
	size_t count;
	bool running;
} search;

static int locks = -1;
static struct io locks_io;
static struct timer delay;
static bool closing;

bool adopt_record(struct engine *engine, const char *name)
{
	struct stored_record stored;
	bool useful;

	if (!str_after(name, "secret-") && !str_after(name, "login-"))
		return false;
	stored = records_get(name);
	useful = stored.json && engine_restore(engine, &stored);
	json_decref(stored.json);
	return useful;
}

/* In doubt it lives: the dead have their leases revoked. */
static bool is_alive(void *context UNUSED, const char *instance)
{
	struct keeper_reply reply;
	struct err ignored;

	return ask_wait(&(struct question){ KEEPER_IS_ALIVE, .text = instance }, &reply, NULL,
			&ignored) < 0 ||
	       reply.number;
}

static void collect(void *context UNUSED, const char *name, const struct buf *data)
{
	struct state_change *record = PUSH(search.found, search.count);

	record->name = xstrdup(name);
	buf_add(&record->data, data->data, data->len);
}

static void run_search(struct job *job UNUSED)
{
	struct keeper_reply reply;
	struct err err;

	if (state_adopt(search.state, is_alive, collect, NULL, &err) < 0)
		log_warn("cannot take over the leases of an ended run: %s", err.text);
	ask_wait(&(struct question){ .type = KEEPER_TIDY }, &reply, NULL, &err);
}

static void finish_search(struct job *job UNUSED)
{
	for (size_t i = 0; i < search.count; i++) {
		struct state_change *record = &search.found[i];

		if (records_take_in(record->name, &record->data) &&
		    !adopt_record(tasks_engine(), record->name))
			records_interface()->remove(records_interface(), record->name);
		free(record->name);
		buf_free(&record->data);
	}
	if (search.count)
		engine_resume(tasks_engine());
	engine_expect_records(tasks_engine(), false);
	free(search.found);
	search = (struct search){ .state = search.state };
}

static void start_search(struct timer *timer UNUSED)
{
	if (search.running) {
		timer_set(&delay, timer_now() + LOCK_RELEASE_DELAY, start_search);
		return;
	}
	search.running = true;
	search.job = (struct job){ .run = run_search, .done = finish_search };
	job_submit(JOB_WRITE, &search.job);
}

static void on_lock_closed(struct io *io, uint32_t events UNUSED)
{
	char discarded[4096];

	if (read(io->fd, discarded, sizeof(discarded)) > 0)
		timer_set(&delay, timer_now() + LOCK_RELEASE_DELAY, start_search);
}

void adopt_prepare(const struct launch *launch)
{
	AUTO_FREE char *directory = instance_directory(launch->state_dir);

	locks = launch->is_run ? -1 : inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (inotify_add_watch(locks, directory, IN_CLOSE_WRITE) < 0)
		fd_close(&locks);
}

void adopt_start(struct state *state)
{
	search.state = state;
	if (locks >= 0)
		loop_watch(&locks_io, locks, EPOLLIN, on_lock_closed);
	engine_expect_records(tasks_engine(), true);
	start_search(NULL);
}

static void close_watch(struct job *job UNUSED)
{
	fd_close(&locks);
}

static void on_watch_closed(struct job *job UNUSED)
{
	closing = false;
}

/* The kernel takes 10 ms or more to close it, and at the exit readers would wait for that. */
void adopt_stop(void)
{
	static struct job job = { .run = close_watch, .done = on_watch_closed };

	loop_unwatch(&locks_io);
	closing = locks >= 0;
	if (closing)
		job_submit(JOB_READ, &job);
}

bool adopt_busy(void)
{
	return search.running || closing;
}
