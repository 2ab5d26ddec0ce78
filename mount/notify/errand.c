#include "mount/notify/errand.h"

#include "backend/base/file.h"
#include "backend/base/loop.h"
#include "backend/base/thread.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

/* One that takes longer is waiting for the mount. */
#define USUAL_MS (SECOND / 4)

struct errand {
	struct job *job;
	pthread_t thread;
	bool has_thread;
	msec_t started_at;
	LIST_ENTRY(errand) link;
};

static LIST_HEAD(, errand) errands;
/* A pipe of the addresses of errands that have run. */
static struct io finished;
static int to_loop;

static void *run(void *argument)
{
	struct errand *errand = argument;

	errand->job->run(errand->job);
	file_write_all(to_loop, &argument, sizeof(argument));
	return NULL;
}

static void on_finished(struct io *io, uint32_t events UNUSED)
{
	AUTO_FREE struct errand *errand = NULL;

	if (read(io->fd, &errand, sizeof(void *)) != sizeof(void *))
		return;
	if (errand->has_thread)
		pthread_join(errand->thread, NULL);
	LIST_REMOVE(errand, link);
	errand->job->done(errand->job);
}

int errand_init(struct err *err)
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

void errand_start(struct job *job)
{
	struct errand *errand = NEW(struct errand);

	*errand = (struct errand){ .job = job, .started_at = clock_awake() };
	LIST_INSERT_HEAD(&errands, errand, link);
	errand->has_thread = thread_create(&errand->thread, run, errand);
	if (!errand->has_thread)
		run(errand);
}

void errand_settle(void)
{
	struct errand *errand;

	LIST_FOREACH(errand, &errands, link)
		if (errand->has_thread)
			errand->has_thread = !thread_join(
				errand->thread, errand->started_at + USUAL_MS - clock_awake());
}
