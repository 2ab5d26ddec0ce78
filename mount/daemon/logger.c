#include "mount/daemon/logger.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/thread.h"

#include <pthread.h>
#include <unistd.h>

#define MOST_QUEUED MIB

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct buf queued;
static size_t dropped;
static bool started, writing;

static void *write_lines(void *unused UNUSED)
{
	for (;;) {
		AUTO_BUF struct buf lines = { 0 };
		size_t lost;

		pthread_mutex_lock(&lock);
		writing = false;
		pthread_cond_broadcast(&changed);
		while (!queued.len)
			pthread_cond_wait(&changed, &lock);
		lines = queued;
		lost = dropped;
		queued = (struct buf){ 0 };
		dropped = 0;
		writing = true;
		pthread_mutex_unlock(&lock);
		file_write_all(STDERR_FILENO, lines.data, lines.len);
		if (lost)
			log_warn("the log was too slow, and lost %zu lines", lost);
	}
	return NULL;
}

static void queue_line(const char *line, size_t len)
{
	pthread_mutex_lock(&lock);
	if (!started)
		started = thread_start(write_lines, NULL);
	if (!started)
		file_write_all(STDERR_FILENO, line, len);
	else if (queued.len + len > MOST_QUEUED)
		dropped++;
	else
		buf_add(&queued, line, len);
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

void logger_start(void)
{
	log_set_sink(queue_line);
}

void logger_flush(void)
{
	struct timespec deadline = thread_flush_deadline();

	pthread_mutex_lock(&lock);
	while ((queued.len || writing) &&
	       pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&lock);
}
