#include "mount/report/audit_writer.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "backend/base/thread.h"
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
	pthread_cond_t work, idle;
	char *path; /* changed by the loop thread alone */
	struct buf queue;
	bool reopen;
	size_t before_reopen; /* bytes of the queue that belong to the old file */
	bool started, writing;
	uint64_t dropped;
	msec_t next_warning;
	bool warned;
} shared = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.work = PTHREAD_COND_INITIALIZER,
	.idle = PTHREAD_COND_INITIALIZER,
};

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

/* Called and returns with the lock held. */
static void write_queue(struct output *output)
{
	AUTO_BUF struct buf lines = shared.queue;
	bool reopen = shared.reopen;
	size_t old = reopen ? shared.before_reopen : 0;
	char *path = reopen ? xstrdup(shared.path) : NULL;

	shared.queue = (struct buf){ 0 };
	shared.reopen = false;
	shared.writing = true;
	pthread_mutex_unlock(&shared.lock);
	/* The first file has no predecessor. */
	if (!output->path)
		old = 0;
	deliver(output, buf_str(&lines), old);
	if (reopen)
		switch_output(output, path);
	deliver(output, buf_str(&lines) + old, lines.len - old);
	buf_free(&lines);
	pthread_mutex_lock(&shared.lock);
	shared.writing = false;
	pthread_cond_signal(&shared.idle);
}

static void *run_writer(void *unused UNUSED)
{
	struct output output = { .fd = -1 };

	for (;;) {
		pthread_mutex_lock(&shared.lock);
		while (!shared.queue.len && !shared.reopen)
			pthread_cond_wait(&shared.work, &shared.lock);
		write_queue(&output);
		pthread_mutex_unlock(&shared.lock);
		usleep(REST_US);
	}
	return NULL;
}

/* Not a job: a hung log must not hold up a lane. */
static void start_writer(void)
{
	shared.started = thread_start(run_writer, NULL);
	if (!shared.started)
		log_error("cannot start the audit log's thread");
}

/* Takes `path`. */
static void request_output(char *path)
{
	pthread_mutex_lock(&shared.lock);
	free(shared.path);
	shared.path = path;
	shared.reopen = true;
	shared.before_reopen = shared.queue.len;
	pthread_mutex_unlock(&shared.lock);
	pthread_cond_signal(&shared.work);
	if (!shared.started)
		start_writer();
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
	bool fits;

	pthread_mutex_lock(&shared.lock);
	fits = shared.queue.len + line->len < LONGEST_QUEUE;
	if (fits)
		buf_add(&shared.queue, line->data, line->len);
	pthread_mutex_unlock(&shared.lock);
	if (fits)
		pthread_cond_signal(&shared.work);
	else
		drop(1, shared.path, "the disk does not keep up");
}

void audit_flush(void)
{
	struct timespec deadline = thread_deadline(SECOND);
	int late = 0;

	pthread_mutex_lock(&shared.lock);
	while (!late && (shared.queue.len || shared.reopen || shared.writing))
		late = pthread_cond_clockwait(&shared.idle, &shared.lock, CLOCK_MONOTONIC,
					      &deadline);
	pthread_mutex_unlock(&shared.lock);
	if (late)
		log_warn("the audit log's disk does not answer, so its last lines are lost");
}
