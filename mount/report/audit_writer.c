#include "mount/report/audit_writer.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "backend/base/spool.h"
#include "mount/report/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_QUEUE (4 * MIB)
/* After a write the thread rests, so that busy readers don't pay for waking it at each line. */
#define REST_US 5000
#define WARNING_INTERVAL (10 * SECOND)

/* The lock is never held across I/O. */
static struct {
	pthread_mutex_t lock;
	char *path; /* changed by the loop thread alone */
	bool reopen;
	uint64_t reopen_after; /* this many bytes belong to the old file */
	uint64_t dropped;
	msec_t next_warning;
	bool warned;
} shared = { .lock = PTHREAD_MUTEX_INITIALIZER };

static uint64_t added; /* bytes; the loop thread's */

/* The writer thread's own. */
struct output {
	char *path;
	int fd;
	bool torn;         /* the file ends in part of a line */
	uint64_t admitted; /* dropped lines that the file has been told of */
};

static void drop(uint64_t lines, const char *path, const char *cause)
{
	msec_t now = clock_now();
	uint64_t total;
	bool warn;

	pthread_mutex_lock(&shared.lock);
	total = shared.dropped += lines;
	warn = now >= shared.next_warning;
	if (warn) {
		shared.next_warning = now + WARNING_INTERVAL;
		shared.warned = true;
	}
	pthread_mutex_unlock(&shared.lock);
	if (warn)
		log_warn("audit log %s: %s; lines dropped so far: %" PRIu64, path, cause, total);
}

uint64_t audit_dropped(void)
{
	uint64_t dropped;

	pthread_mutex_lock(&shared.lock);
	dropped = shared.dropped;
	pthread_mutex_unlock(&shared.lock);
	return dropped;
}

static int open_output(struct output *output, struct err *err)
{
	if (output->fd >= 0)
		return 0;
	/* O_NONBLOCK only so that a pipe without a reader fails instead of hanging. */
	output->fd = path_open(output->path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK, 0600, err);
	if (output->fd >= 0)
		fcntl(output->fd, F_SETFL, O_APPEND);
	return output->fd < 0 ? -1 : 0;
}

/* Takes back the start of a line that did not fit, unless somebody has appended since. */
static void mend_tail(struct output *output, size_t len)
{
	off_t end = lseek(output->fd, 0, SEEK_CUR);
	struct stat info;

	output->torn = fstat(output->fd, &info) < 0 || info.st_size != end ||
		       ftruncate(output->fd, end - (off_t)len) < 0;
}

/* Returns how many bytes of whole lines were written; if not all, errno says why. */
static size_t write_lines(struct output *output, const char *lines, size_t len)
{
	size_t done = 0, whole;
	ssize_t wrote;
	struct err err;
	int cause;

	if (open_output(output, &err) < 0 || (output->torn && write(output->fd, "\n", 1) < 0))
		return 0;
	output->torn = false;
	while (done < len && (wrote = write(output->fd, lines + done, len - done)) > 0)
		done += (size_t)wrote;
	cause = errno;
	for (whole = done; whole && lines[whole - 1] != '\n';)
		whole--;
	if (whole < done)
		mend_tail(output, done - whole);
	errno = cause;
	return whole;
}

/* A gap is marked in the log itself, for whoever reads it later. */
static void admit_drops(struct output *output)
{
	uint64_t dropped = audit_dropped();
	AUTO_BUF struct buf line = { 0 };
	char time[CLOCK_TEXT_SIZE];
	bool warned;

	if (dropped == output->admitted)
		return;
	buf_printf(&line, "{\"time\":\"%s\",\"event\":\"dropped\",\"lines\":%" PRIu64 "}\n",
		   clock_format_wall_ms(clock_wall(), time), dropped - output->admitted);
	if (!write_lines(output, line.data, line.len))
		return;
	output->admitted = dropped;
	pthread_mutex_lock(&shared.lock);
	warned = shared.warned;
	shared.warned = false;
	pthread_mutex_unlock(&shared.lock);
	if (warned)
		log_info("audit log %s is written again; lines dropped in all: %" PRIu64,
			 output->path, dropped);
}

static void deliver(struct output *output, const char *lines, size_t len)
{
	uint64_t lost = 0;
	char cause[128];
	size_t done;

	if (!len || !output->path)
		return;
	done = write_lines(output, lines, len);
	for (size_t at = done; at < len; at++)
		lost += lines[at] == '\n';
	if (lost)
		drop(lost, output->path, strerror_r(errno, cause, sizeof(cause)));
	else
		admit_drops(output);
}

/* Takes `path`, which may be NULL. */
static void switch_output(struct output *output, char *path)
{
	struct err err;

	fd_close(&output->fd);
	free(output->path);
	output->path = path;
	if (path && open_output(output, &err) < 0)
		log_warn("cannot open the audit log %s", err.text);
}

static void write_spooled(const char *lines, size_t len)
{
	static struct output output = { .fd = -1 };
	static uint64_t taken;
	char *path = NULL;
	size_t old = 0;
	bool reopen;

	pthread_mutex_lock(&shared.lock);
	if ((reopen = shared.reopen && (shared.reopen_after <= taken + len || !output.path))) {
		/* The first file has no predecessor. */
		old = output.path ? (size_t)(shared.reopen_after - taken) : 0;
		path = xstrdup(shared.path);
		shared.reopen = false;
	}
	pthread_mutex_unlock(&shared.lock);
	taken += len;
	deliver(&output, lines, old);
	if (reopen)
		switch_output(&output, path);
	deliver(&output, lines + old, len - old);
	if (len)
		usleep(REST_US);
}

static struct spool spool = { write_spooled, .size = LONGEST_QUEUE,
			      .lock = PTHREAD_MUTEX_INITIALIZER,
			      .drained = PTHREAD_COND_INITIALIZER };

/* Takes `path`. */
static void request_output(char *path)
{
	if (!spool.room)
		spool.room = xreallocarray(NULL, 1, spool.size);
	pthread_mutex_lock(&shared.lock);
	free(shared.path);
	shared.path = path;
	shared.reopen = true;
	shared.reopen_after = added;
	pthread_mutex_unlock(&shared.lock);
	if (!spool_wake(&spool, 0))
		log_error("cannot start the audit log's thread");
}

void audit_configure(const char *path_or_null)
{
	if (!streq(path_or_null, shared.path))
		request_output(xstrdup(path_or_null));
}

void audit_reopen(void)
{
	if (shared.path)
		request_output(xstrdup(shared.path));
}

bool audit_writer_is_on(void)
{
	return shared.path != NULL;
}

void audit_writer_add(const struct buf *line)
{
	if (spool_add(&spool, line->data, line->len))
		added += line->len;
	else
		drop(1, shared.path, "the disk does not keep up");
	spool_wake(&spool, 0);
}

void audit_flush(void)
{
	if (!spool_flush(&spool))
		log_warn("the audit log's disk does not answer, so its last lines are lost");
}
