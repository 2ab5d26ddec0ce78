/*
 * Only a thread can write without waiting to every kind of file: O_NONBLOCK would reach all who
 * share standard error, and does nothing for a disk. The thread lives while there is a backlog.
 */
#include "backend/base/log_output.h"

#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/thread.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define SMALL_BACKLOG (16 * 1024UL)
/* For the thread to get its turn. It is spent in full only once, as a stall begins. */
#define STEP_PATIENCE (SECOND / 2)

static enum log_pace pace;
static void (*report_loss)(size_t lines);
/* The lock is never held across I/O. Pages of `lines` that were never used take no memory. */
static struct backlog {
	pthread_mutex_t lock;
	pthread_cond_t drained;
	size_t len, written, lost;
	bool has_writer;
} backlog;
static char lines[MIB];

static bool has_room(int timeout_ms)
{
	return poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, timeout_ms) != 0;
}

/* Somebody who shares the file may have made it non-blocking. */
static void write_line(const char *line, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t wrote = write(STDERR_FILENO, line + done, len - done);

		if (wrote >= 0)
			done += (size_t)wrote;
		else if (errno == EAGAIN)
			has_room(-1);
		else if (errno != EINTR)
			return;
	}
}

/* Called and returns with the lock held. A write to each line keeps others' output out of it. */
static void write_next(void)
{
	const char *line = lines + backlog.written;
	size_t len = (size_t)((const char *)rawmemchr(line, '\n') + 1 - line), lost;

	pthread_mutex_unlock(&backlog.lock);
	write_line(line, len);
	pthread_mutex_lock(&backlog.lock);
	if ((backlog.written += len) < backlog.len)
		return;
	lost = backlog.lost;
	backlog.len = backlog.written = backlog.lost = 0;
	if (!lost)
		return;
	pthread_mutex_unlock(&backlog.lock);
	report_loss(lost);
	pthread_mutex_lock(&backlog.lock);
}

static void drain(bool may_wait)
{
	pthread_mutex_lock(&backlog.lock);
	while (backlog.len && (may_wait || has_room(0)))
		write_next();
	backlog.has_writer = false;
	pthread_cond_broadcast(&backlog.drained);
	pthread_mutex_unlock(&backlog.lock);
}

static void *run_writer(void *unused UNUSED)
{
	drain(true);
	return NULL;
}

void log_output(const char *line, size_t len, bool urgent)
{
	bool had_writer;

	if (pace == LOG_WAITS) {
		write_line(line, len);
		return;
	}
	pthread_mutex_lock(&backlog.lock);
	if (backlog.lost ||
	    backlog.len + len > (pace == LOG_AHEAD ? sizeof(lines) : SMALL_BACKLOG)) {
		backlog.lost++;
	} else {
		memcpy(lines + backlog.len, line, len);
		backlog.len += len;
	}
	had_writer = backlog.has_writer;
	backlog.has_writer = true;
	pthread_mutex_unlock(&backlog.lock);
	if (had_writer)
		return;
	/* Who logs in step may fork next, which is not safe beside a thread that is starting. */
	urgent = pace == LOG_IN_STEP || (urgent && has_room(0));
	if (!thread_run(run_writer, NULL, urgent ? STEP_PATIENCE : 0))
		drain(false);
}

static void flush(void)
{
	struct timespec deadline = thread_deadline(SECOND);

	pthread_mutex_lock(&backlog.lock);
	while (backlog.has_writer && pthread_cond_clockwait(&backlog.drained, &backlog.lock,
							    CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&backlog.lock);
}

/* A child leaves its parent's lines to the parent. */
static void start_afresh(void)
{
	backlog = (struct backlog){ .lock = PTHREAD_MUTEX_INITIALIZER,
				    .drained = PTHREAD_COND_INITIALIZER };
}

void log_output_set_pace(enum log_pace wanted, void (*on_loss)(size_t lines))
{
	report_loss = on_loss;
	mem_complain = log_output;
	if (pace == LOG_WAITS) {
		start_afresh();
		pthread_atfork(NULL, NULL, start_afresh);
		atexit(flush);
	}
	pace = wanted;
}
