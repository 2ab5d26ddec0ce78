#include "backend/base/spool.h"

#include "backend/base/thread.h"

#include <string.h>

void spool_reset(struct spool *spool)
{
	*spool = (struct spool){ spool->deliver, spool->room, spool->size,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .drained = PTHREAD_COND_INITIALIZER };
}

bool spool_add(struct spool *spool, const char *line, size_t len)
{
	bool fits;

	pthread_mutex_lock(&spool->lock);
	if ((fits = spool->len + len <= spool->size)) {
		memcpy(spool->room + spool->len, line, len);
		spool->len += len;
	}
	pthread_mutex_unlock(&spool->lock);
	return fits;
}

static void *run_writer(void *argument)
{
	struct spool *spool = argument;

	pthread_mutex_lock(&spool->lock);
	while (spool->len || spool->woken) {
		size_t len = spool->len;

		spool->woken = false;
		pthread_mutex_unlock(&spool->lock);
		spool->deliver(spool->room, len);
		pthread_mutex_lock(&spool->lock);
		memmove(spool->room, spool->room + len, spool->len -= len);
	}
	spool->has_writer = false;
	pthread_cond_broadcast(&spool->drained);
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

/* Returns whether there was one. */
static bool set_writer(struct spool *spool, bool has_writer)
{
	bool had_writer;

	pthread_mutex_lock(&spool->lock);
	had_writer = spool->has_writer;
	spool->has_writer = has_writer;
	spool->woken = true;
	pthread_mutex_unlock(&spool->lock);
	return had_writer;
}

bool spool_wake(struct spool *spool, msec_t patience)
{
	if (set_writer(spool, true) || thread_run(run_writer, spool, patience))
		return true;
	set_writer(spool, false);
	return false;
}

void spool_drain(struct spool *spool)
{
	if (!set_writer(spool, true))
		run_writer(spool);
}

bool spool_flush(struct spool *spool)
{
	struct timespec deadline = thread_deadline(SECOND);
	int late = 0;

	pthread_mutex_lock(&spool->lock);
	while (spool->has_writer && !late)
		late = pthread_cond_clockwait(&spool->drained, &spool->lock, CLOCK_MONOTONIC,
					      &deadline);
	pthread_mutex_unlock(&spool->lock);
	return !late;
}
