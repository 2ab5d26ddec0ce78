#include "mount/notify/job_thread.h"

#include "backend/base/file.h"
#include "backend/base/loop.h"
#include "backend/base/thread.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

/* One that takes longer is waiting for the mount. */
#define USUAL_MS (SECOND / 4)

struct job_thread {
	struct job *job;
	pthread_t thread;
	bool has_thread;
	msec_t started_at;
	LIST_ENTRY(job_thread) link;
};

static LIST_HEAD(, job_thread) under_way;
/* A pipe of the addresses of those that have run. */
static struct io finished;
static int to_loop;

static void *run(void *argument)
{
	struct job_thread *entry = argument;

	entry->job->run(entry->job);
	file_write_all(to_loop, &argument, sizeof(argument));
	return NULL;
}

static void on_finished(struct io *io, uint32_t events UNUSED)
{
	AUTO_FREE struct job_thread *entry = NULL;

	if (read(io->fd, &entry, sizeof(void *)) != sizeof(void *))
		return;
	if (entry->has_thread)
		pthread_join(entry->thread, NULL);
	LIST_REMOVE(entry, link);
	entry->job->done(entry->job);
}

int job_thread_init(struct err *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(err, "cannot make a pipe");
	/* Or a thread would get a heap of its own. */
	mallopt(M_ARENA_MAX, 1);
	to_loop = ends[1];
	loop_watch(&finished, ends[0], EPOLLIN, on_finished);
	return 0;
}

void job_thread_start(struct job *job)
{
	struct job_thread *entry = NEW(struct job_thread);

	*entry = (struct job_thread){ .job = job, .started_at = clock_awake() };
	LIST_INSERT_HEAD(&under_way, entry, link);
	entry->has_thread = thread_create(&entry->thread, run, entry);
	if (!entry->has_thread)
		run(entry);
}

void job_thread_settle(void)
{
	struct job_thread *entry;

	LIST_FOREACH(entry, &under_way, link)
		if (entry->has_thread)
			entry->has_thread = !thread_join(
				entry->thread, entry->started_at + USUAL_MS - clock_awake());
}
