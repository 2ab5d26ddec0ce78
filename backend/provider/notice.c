#include "backend/provider/notice.h"

#include "backend/base/file.h"
#include "backend/base/job.h"
#include "backend/base/timer.h"
#include "backend/provider/provider.h"
#include "backend/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_WAIT (5 * SECOND)
#define RETRY_MS 10
#define SIZE_LIMIT 4096

struct notice {
	struct job job;
	bool has_job, released;
	struct timer retry, deadline;
	void (*taken)(void *context, json_t *content);
	void (*written)(void *context);
	void *context;

	/* The job's, while there is one. */
	char *path;
	int fd;
	bool busy;
	struct buf text;
};

static char *root;

void provider_share_state_dir(const char *state_dir)
{
	free(root);
	root = xstrdup(state_dir);
}

static bool make_directory(void)
{
	AUTO_FREE char *directory = disk_join(root, DISK_LOGINS);
	struct err err;

	return disk_create_root(root, &err) == 0 && disk_make_dir(directory, &err) == 0;
}

static void lock_and_read(struct job *job)
{
	struct notice *notice = container_of(job, struct notice, job);
	struct stat info;
	struct err err;

	notice->fd = make_directory()
			     ? open(notice->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)
			     : -1;
	/* Its last holder may have removed it. */
	notice->busy = notice->fd >= 0 && (flock(notice->fd, LOCK_EX | LOCK_NB) < 0 ||
					   fstat(notice->fd, &info) < 0 || !info.st_nlink);
	if (notice->busy)
		fd_close(&notice->fd);
	if (notice->fd >= 0)
		file_read_fd(notice->fd, notice->path, SIZE_LIMIT, &notice->text, &err);
}

static void rewrite(struct job *job)
{
	struct notice *notice = container_of(job, struct notice, job);

	if (notice->fd >= 0 && ftruncate(notice->fd, 0) == 0 && lseek(notice->fd, 0, SEEK_SET) == 0)
		file_write_all(notice->fd, buf_str(&notice->text), notice->text.len);
}

static void unlock(struct job *job)
{
	struct notice *notice = container_of(job, struct notice, job);

	if (notice->fd >= 0 && !notice->text.len)
		unlink(notice->path);
	fd_close(&notice->fd);
}

static void tell(struct notice *notice, json_t *content)
{
	void (*taken)(void *, json_t *) = notice->taken;
	void (*written)(void *) = notice->written;

	timer_cancel(&notice->retry);
	timer_cancel(&notice->deadline);
	notice->taken = NULL;
	notice->written = NULL;
	if (taken)
		taken(notice->context, content);
	else if (written)
		written(notice->context);
}

static void on_deadline(struct timer *timer)
{
	tell(container_of(timer, struct notice, deadline), NULL);
}

static void on_job_done(struct job *job);

static void submit(struct notice *notice, void (*run)(struct job *job))
{
	notice->job = (struct job){ .run = run, .done = on_job_done };
	notice->has_job = true;
	job_submit(JOB_READ, &notice->job);
}

static void try_again(struct timer *timer)
{
	submit(container_of(timer, struct notice, retry), lock_and_read);
}

static void on_job_done(struct job *job)
{
	struct notice *notice = container_of(job, struct notice, job);
	AUTO_JSON json_t *content = NULL;
	struct err err;

	notice->has_job = false;
	if (notice->released) {
		notice_release(notice);
	} else if (notice->busy && notice->taken) {
		timer_set(&notice->retry, timer_now() + RETRY_MS, try_again);
	} else {
		content = json_parse(buf_str(&notice->text), notice->text.len, &err);
		tell(notice, content);
	}
}

struct notice *notice_take(const char *name, void (*taken)(void *, json_t *), void *context)
{
	struct notice *notice;

	if (!root)
		return NULL;
	notice = NEW(struct notice);
	notice->path = xasprintf("%s/" DISK_LOGINS "/%s", root, name);
	notice->taken = taken;
	notice->context = context;
	timer_set(&notice->deadline, timer_now() + LONGEST_WAIT, on_deadline);
	submit(notice, lock_and_read);
	return notice;
}

void notice_write(struct notice *notice, const json_t *content, void (*written)(void *context))
{
	notice->written = written;
	timer_set(&notice->deadline, timer_now() + (notice->has_job ? 0 : LONGEST_WAIT),
		  on_deadline);
	if (notice->has_job)
		return;
	buf_truncate(&notice->text, 0);
	json_write(&notice->text, content);
	submit(notice, rewrite);
}

void notice_release(struct notice *notice)
{
	if (!notice)
		return;
	timer_cancel(&notice->retry);
	timer_cancel(&notice->deadline);
	notice->released = true;
	if (notice->has_job)
		return;
	if (notice->fd >= 0) {
		submit(notice, unlock);
		return;
	}
	buf_free(&notice->text);
	free(notice->path);
	free(notice);
}
