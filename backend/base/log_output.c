/* Through a spool, since O_NONBLOCK would reach all who share standard error. */
#include "backend/base/log_output.h"

#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/spool.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define SMALL_BACKLOG (16 * 1024UL)
/* For the thread to get its turn. It is spent in full only once, as a stall begins. */
#define STEP_PATIENCE (SECOND / 2)

static enum log_pace pace;
static void (*report_loss)(size_t lines);
static char room[MIB];
static atomic_size_t lost;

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

static void deliver(const char *lines, size_t len);

static struct spool spool = { .deliver = deliver, .room = room };

/* A write to each line keeps others' output out of it. */
static void deliver(const char *lines, size_t len)
{
	for (const char *line = lines, *end; line < lines + len; line = end) {
		end = (const char *)rawmemchr(line, '\n') + 1;
		write_line(line, (size_t)(end - line));
	}
	/* Once all that came before the loss is out, and there is room to say so. */
	if (!len && lost)
		report_loss(atomic_exchange(&lost, 0));
	else if (lost)
		spool_wake(&spool, 0);
}

void log_output(const char *line, size_t len, bool urgent)
{
	if (pace == LOG_WAITS) {
		write_line(line, len);
		return;
	}
	if (lost || !spool_add(&spool, line, len))
		lost++;
	/* Who logs in step may fork next, which is not safe beside a thread that is starting. */
	urgent = pace == LOG_IN_STEP || (urgent && has_room(0));
	if (!spool_wake(&spool, urgent ? STEP_PATIENCE : 0) && has_room(0))
		spool_drain(&spool);
}

static void flush(void)
{
	spool_flush(&spool);
}

/* A child leaves its parent's lines to the parent. */
static void start_afresh(void)
{
	spool_reset(&spool);
	lost = 0;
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
	spool.size = pace == LOG_AHEAD ? sizeof(room) : SMALL_BACKLOG;
}
