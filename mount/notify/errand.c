#include "mount/notify/errand.h"

#include "backend/base/file.h"
#include "backend/base/loop.h"
#include "backend/base/thread.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

/* A pipe of the addresses of jobs that have run. */
static struct io finished;
static int to_loop;

static void *run(void *argument)
{
	struct job *job = argument;

	job->run(job);
	file_write_all(to_loop, &job, sizeof(job));
	return NULL;
}

static void on_finished(struct io *io, uint32_t events UNUSED)
{
	struct job *job;

	if (read(io->fd, &job, sizeof(job)) == sizeof(job))
		job->done(job);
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
	if (!thread_start(run, job))
		run(job);
}
