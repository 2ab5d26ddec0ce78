#include "mount/notify/spec_files.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/loop.h"
#include "backend/base/path.h"
#include "backend/provider/credential.h"
#include "mount/ipc/protocol.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

/* A token of no known form that is shorter than the last is believed once it has stayed so long. */
#define DOUBT_MS (10 * SECOND)
/* Likewise any template, since nothing tells one that is half written. */
#define TEMPLATE_DOUBT_MS 250

struct spec_file {
	char *name;
	bool is_credential;
	struct buf data, doubted;
	struct buf accepted; /* a template's, by the daemon */
	bool taken_back;     /* `accepted` is sent in place of `data` */
	msec_t doubted_since;
};

static struct spec_file *files;
static size_t file_count;
static char *spec_dir;
static void (*on_change)(void);
static bool any_accepted;
static struct io inotify;
static struct timer timer;

static char *find(const char *name)
{
	AUTO_FREE char *beside = name[0] == '/' ? NULL : xasprintf("%s/%s", spec_dir, name);

	return xstrdup(beside && access(beside, F_OK) == 0 ? beside : name);
}

static int read_file(const char *path, bool is_credential, struct buf *out, struct err *err)
{
	/* Non-blocking, so that a FIFO in its place cannot hold up the notifier. */
	AUTO_CLOSE int fd = path_open(path, O_RDONLY | O_NONBLOCK, 0, err);

	if (fd < 0)
		return -1;
	if (!is_credential)
		return file_read_fd(fd, path, LIMIT_SANDBOX_CONFIG_BYTES, out, err);
	if (file_read_fd(fd, path, LIMIT_CREDENTIAL_BYTES, out, err) < 0)
		return -1;
	credential_trim(out);
	if (!out->len)
		return err_set(err, "%s is empty", path);
	if (strlen(out->data) != out->len || !credential_is_token(out->data))
		return err_set(err, "%s does not hold a token", path);
	return 0;
}

static void on_timer(struct timer *fired);

/* The directory shows a rename, and the file a write through a link from elsewhere. */
static void watch(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);

	if (!inotify.ready ||
	    inotify_add_watch(inotify.fd, dirname(copy), IN_MOVED_TO | IN_CREATE) < 0 ||
	    inotify_add_watch(inotify.fd, path, IN_MODIFY | IN_ATTRIB) < 0)
		timer_set_by(&timer, timer_now() + SECOND, on_timer);
}

static void move(struct buf *to, struct buf *from)
{
	buf_free(to);
	*to = *from;
	*from = (struct buf){ 0 };
}

/* 1 if it has changed, 0 if not, or -1. */
static int follow(struct spec_file *file, struct err *err)
{
	AUTO_FREE char *path = find(file->name);
	AUTO_BUF struct buf next = { 0 };
	msec_t doubt_ms = file->is_credential ? DOUBT_MS : TEMPLATE_DOUBT_MS;
	enum wholeness wholeness;

	watch(path);
	if (read_file(path, file->is_credential, &next, err) < 0)
		return -1;
	if (file->is_credential)
		wholeness = credential_wholeness(buf_str(&file->data), buf_str(&next));
	else
		wholeness = next.len ? CREDENTIAL_DOUBTFUL : CREDENTIAL_CUT;
	if (wholeness == CREDENTIAL_CUT || buf_equal(&next, &file->data)) {
		buf_free(&file->doubted);
		return 0;
	}
	if (wholeness == CREDENTIAL_DOUBTFUL) {
		if (!buf_equal(&next, &file->doubted))
			file->doubted_since = timer_now();
		if (timer_now() < file->doubted_since + doubt_ms) {
			move(&file->doubted, &next);
			timer_set_by(&timer, file->doubted_since + doubt_ms, on_timer);
			return 0;
		}
	}
	buf_free(&file->doubted);
	move(&file->data, &next);
	for (size_t i = 0; i < file_count && !file->is_credential; i++)
		files[i].taken_back = false;
	return 1;
}

static void follow_all(void)
{
	bool changed = false;
	struct err err;

	timer_cancel(&timer);
	for (size_t i = 0; i < file_count; i++)
		changed |= follow(&files[i], &err) > 0;
	if (changed)
		on_change();
}

static void on_timer(struct timer *fired UNUSED)
{
	follow_all();
}

static void on_inotify(struct io *io, uint32_t events UNUSED)
{
	char queue[4096];

	while (read(io->fd, queue, sizeof(queue)) > 0)
		continue;
	follow_all();
}

void spec_files_open(const char *spec_path, void (*changed)(void))
{
	AUTO_FREE char *copy = xstrdup(spec_path);

	spec_dir = xstrdup(dirname(copy));
	on_change = changed;
}

int spec_files_read(const char *name, struct buf *out, struct err *err)
{
	AUTO_FREE char *path = find(name);

	return path_read(path, LIMIT_SANDBOX_CONFIG_BYTES, out, err);
}

int spec_files_add(const char *name, bool is_credential, struct err *err)
{
	struct spec_file file = { .is_credential = is_credential };
	int fd;

	for (size_t i = 0; i < file_count; i++)
		if (streq(files[i].name, name))
			return 0;
	if (file_count == PROTOCOL_FILES)
		return err_set(err, "the spec names more than the limit of %d files",
			       PROTOCOL_FILES);
	if (!is_credential && spec_files_read(name, &file.data, err) < 0) {
		buf_free(&file.data);
		return -1;
	}
	if (!inotify.ready && (fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0)
		loop_watch(&inotify, fd, EPOLLIN, on_inotify);
	/* To set its watch, and see a change that came before that. */
	timer_set_by(&timer, timer_now(), on_timer);
	file.name = xstrdup(name);
	*PUSH(files, file_count) = file;
	return 1;
}

int spec_files_write(struct buf *message, struct err *err)
{
	for (size_t i = 0; i < file_count; i++) {
		struct spec_file *file = &files[i];
		const struct buf *data = file->taken_back ? &file->accepted : &file->data;

		if (file->is_credential && !file->data.len && follow(file, err) < 0)
			return -1;
		protocol_add_str(message, TAG_FILE_NAME, file->name);
		protocol_add(message, TAG_FILE_DATA, data->data, data->len);
	}
	return 0;
}

void spec_files_accepted(void)
{
	any_accepted = true;
	for (struct spec_file *file = files; file < files + file_count; file++) {
		if (file->is_credential || file->taken_back)
			continue;
		buf_truncate(&file->accepted, 0);
		buf_add(&file->accepted, file->data.data, file->data.len);
	}
}

bool spec_files_take_back(void)
{
	bool any = false;

	for (struct spec_file *file = files; any_accepted && file < files + file_count; file++)
		if (!file->is_credential && !file->taken_back &&
		    !buf_equal(&file->data, &file->accepted))
			any = file->taken_back = true;
	return any;
}
