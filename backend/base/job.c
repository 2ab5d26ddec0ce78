#include "backend/base/job.h"

#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "backend/base/loop.h"
#include "backend/base/thread.h"

#include <pthread.h>
#include <sys/eventfd.h>

TAILQ_HEAD(job_queue, job);

static struct lane {
	struct job_queue waiting;
	pthread_cond_t wake;
	unsigned most_threads, threads, unfinished;
} lanes[JOB_LANES] = {
	[JOB_COMPUTE] = { .most_threads = 6 }, [JOB_SLOW] = { .most_threads = 2 },
	[JOB_SANDBOX] = { .most_threads = 4 }, [JOB_SANDBOX_SLOW] = { .most_threads = 2 },
	[JOB_READ] = { .most_threads = 4 },    [JOB_WRITE] = { .most_threads = 1 },
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct job_queue finished = TAILQ_HEAD_INITIALIZER(finished);
static struct io finished_io;

static struct job *pop(struct job_queue *queue)
{
	struct job *job = TAILQ_FIRST(queue);

	if (job)
		TAILQ_REMOVE(queue, job, link);
	return job;
}

static void finish(struct lane *lane, struct job *job)
{
	lane->unfinished--;
	TAILQ_INSERT_TAIL(&finished, job, link);
	eventfd_write(finished_io.fd, 1);
}

static void *serve_lane(void *argument)
{
	struct lane *lane = argument;

	pthread_mutex_lock(&lock);
	for (;;) {
		struct job *job = pop(&lane->waiting);

		if (!job) {
			pthread_cond_wait(&lane->wake, &lock);
			continue;
		}
		job->waits_in = NULL;
		pthread_mutex_unlock(&lock);
		job->run(job);
		harden_wipe_stack();
		pthread_mutex_lock(&lock);
		finish(lane, job);
	}
	return NULL;
}

/* The eventfd is a semaphore: one job per turn, so that readers are served in between. */
static void on_finished(struct io *io, uint32_t events UNUSED)
{
	struct job *job;
	eventfd_t one;

	if (eventfd_read(io->fd, &one) < 0)
		return;
	pthread_mutex_lock(&lock);
	job = pop(&finished);
	pthread_mutex_unlock(&lock);
	if (job)
		job->done(job);
}

static void start_lanes(void)
{
	for (size_t i = 0; i < JOB_LANES; i++) {
		TAILQ_INIT(&lanes[i].waiting);
		pthread_cond_init(&lanes[i].wake, NULL);
	}
	loop_watch(&finished_io, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE), EPOLLIN,
		   on_finished);
}

static void add_thread(struct lane *lane)
{
	if (thread_start(serve_lane, lane)) {
		lane->threads++;
	} else if (!lane->threads) {
		log_error("cannot start a thread");
		abort();
	}
}

void job_submit(enum job_lane which, struct job *job)
{
	static const enum job_lane computing[2][2] = { { JOB_COMPUTE, JOB_SLOW },
						       { JOB_SANDBOX, JOB_SANDBOX_SLOW } };
	struct lane *lane =
		&lanes[which == JOB_COMPUTE ? computing[job->sandboxed][job->slow] : which];

	if (!finished_io.ready)
		start_lanes();
	pthread_mutex_lock(&lock);
	TAILQ_INSERT_TAIL(&lane->waiting, job, link);
	job->waits_in = lane;
	if (++lane->unfinished > lane->threads && lane->threads < lane->most_threads)
		add_thread(lane);
	pthread_cond_signal(&lane->wake);
	pthread_mutex_unlock(&lock);
}

void job_cancel(struct job *job)
{
	job->cancelled = true;
	pthread_mutex_lock(&lock);
	if (job->waits_in) {
		TAILQ_REMOVE(&job->waits_in->waiting, job, link);
		finish(job->waits_in, job);
		job->waits_in = NULL;
	}
	pthread_mutex_unlock(&lock);
}
