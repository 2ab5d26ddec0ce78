#include "backend/provider/shared_file.h"

#include "backend/base/file.h"
#include "backend/base/job.h"
#include "backend/base/timer.h"
#include "backend/provider/provider.h"
#include "backend/provider/store_hint.h"
#include "backend/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_WAIT (5 * SECOND)
#define RETRY_MS 10
#define SIZE_LIMIT 4096

struct shared_file {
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
	store_hint_load(state_dir);
}

static bool make_directory(void)
{
	AUTO_FREE char *directory = disk_join(root, DISK_LOGINS);
	struct err err;

	return disk_create_root(root, &err) == 0 && disk_make_dir(directory, &err) == 0;
}

static void lock_and_read(struct job *job)
{
	struct shared_file *file = container_of(job, struct shared_file, job);
	struct stat info;
	struct err err;

	file->fd = make_directory() ? disk_open(file->path, O_RDWR | O_CREAT | O_NOFOLLOW) : -1;
	/* Its last holder may have removed it. */
	file->busy = file->fd >= 0 && (flock(file->fd, LOCK_EX | LOCK_NB) < 0 ||
				       fstat(file->fd, &info) < 0 || !info.st_nlink);
	if (file->busy)
		fd_close(&file->fd);
	if (file->fd >= 0)
		file_read_fd(file->fd, file->path, SIZE_LIMIT, &file->text, &err);
}

static void rewrite(struct job *job)
{
	struct shared_file *file = container_of(job, struct shared_file, job);

	if (file->fd >= 0 && ftruncate(file->fd, 0) == 0 && lseek(file->fd, 0, SEEK_SET) == 0)
		file_write_all(file->fd, buf_str(&file->text), file->text.len);
}

static void unlock(struct job *job)
{
	struct shared_file *file = container_of(job, struct shared_file, job);

	if (file->fd >= 0 && !file->text.len)
		unlink(file->path);
	fd_close(&file->fd);
}

static void tell(struct shared_file *file, json_t *content)
{
	void (*taken)(void *, json_t *) = file->taken;
	void (*written)(void *) = file->written;

	timer_cancel(&file->retry);
	timer_cancel(&file->deadline);
	file->taken = NULL;
	file->written = NULL;
	if (taken)
		taken(file->context, content);
	else if (written)
		written(file->context);
}

static void on_deadline(struct timer *timer)
{
	tell(container_of(timer, struct shared_file, deadline), NULL);
}

static void on_job_done(struct job *job);

static void submit(struct shared_file *file, void (*run)(struct job *job))
{
	file->job = (struct job){ .run = run, .done = on_job_done };
	file->has_job = true;
	job_submit(JOB_READ, &file->job);
}

static void try_again(struct timer *timer)
{
	submit(container_of(timer, struct shared_file, retry), lock_and_read);
}

static void on_job_done(struct job *job)
{
	struct shared_file *file = container_of(job, struct shared_file, job);
	AUTO_JSON json_t *content = NULL;
	struct err err;

	file->has_job = false;
	if (file->released) {
		shared_file_release(file);
	} else if (file->busy && file->taken) {
		timer_set(&file->retry, timer_now() + RETRY_MS, try_again);
	} else {
		content = json_parse(buf_str(&file->text), file->text.len, &err);
		tell(file, content);
	}
}

struct shared_file *shared_file_take(const char *name, void (*taken)(void *, json_t *),
				     void *context)
{
	struct shared_file *file;

	if (!root)
		return NULL;
	file = NEW(struct shared_file);
	file->path = xasprintf("%s/" DISK_LOGINS "/%s", root, name);
	file->taken = taken;
	file->context = context;
	timer_set(&file->deadline, timer_now() + LONGEST_WAIT, on_deadline);
	submit(file, lock_and_read);
	return file;
}

void shared_file_write(struct shared_file *file, const json_t *content,
		       void (*written)(void *context))
{
	file->written = written;
	timer_set(&file->deadline, timer_now() + (file->has_job ? 0 : LONGEST_WAIT), on_deadline);
	if (file->has_job)
		return;
	buf_truncate(&file->text, 0);
	json_write(&file->text, content);
	submit(file, rewrite);
}

void shared_file_release(struct shared_file *file)
{
	if (!file)
		return;
	timer_cancel(&file->retry);
	timer_cancel(&file->deadline);
	file->released = true;
	if (file->has_job)
		return;
	if (file->fd >= 0) {
		submit(file, unlock);
		return;
	}
	buf_free(&file->text);
	free(file->path);
	free(file);
}
