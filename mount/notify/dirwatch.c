#include "mount/notify/dirwatch.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_STATUS (64 * MIB)
#define POLL_MS 250
#define FIRST_RETRY_MS 10
#define LAST_RETRY_MS 500
#define NAMES_PER_LINE 3

static void look_and_tell(struct dirwatch *dir)
{
	dirwatch_look(dir);
	dir->changed(dir);
}

static void on_timer(struct timer *timer)
{
	look_and_tell(container_of(timer, struct dirwatch, timer));
}

static void on_mounts(struct io *io, uint32_t events UNUSED)
{
	look_and_tell(container_of(io, struct dirwatch, mounts));
}

/* Returns whether it calls for a look. */
static bool take_event(struct dirwatch *dir, const struct inotify_event *event)
{
	/* Giving up a watch is an event too: on a dead mount, each look would cause the next. */
	if (event->wd != dir->inotify_watch)
		return event->mask & IN_Q_OVERFLOW;
	if (event->mask & IN_IGNORED)
		dir->inotify_watch = -1;
	return !event->len || streq(event->name, "current") || streq(event->name, "status.json");
}

static void on_inotify(struct io *io, uint32_t events UNUSED)
{
	struct dirwatch *dir = container_of(io, struct dirwatch, inotify);
	_Alignas(struct inotify_event) char queue[4096];
	bool matters = false;

	for (ssize_t got; (got = read(io->fd, queue, sizeof(queue))) > 0;) {
		for (const char *at = queue; at < queue + got;) {
			const struct inotify_event *event = (const void *)at;

			matters |= take_event(dir, event);
			at += sizeof(*event) + event->len;
		}
	}
	if (matters)
		look_and_tell(dir);
}

/* A descriptor would keep an unmounted filesystem alive. */
static void let_go(struct dirwatch *dir)
{
	if (dir->inotify_watch >= 0)
		inotify_rm_watch(dir->inotify.fd, dir->inotify_watch);
	dir->inotify_watch = -1;
	fd_close(&dir->control);
	pinned_release_all();
}

static void watch(struct dirwatch *dir, const char *control_path)
{
	int fd = dir->inotify.ready ? dir->inotify.fd : inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

	if (fd < 0)
		return;
	loop_watch(&dir->inotify, fd, EPOLLIN, on_inotify);
	dir->inotify_watch = inotify_add_watch(
		fd, control_path, IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE | IN_MOVE_SELF);
}

static bool same_file(int one, int other)
{
	struct stat a, b;

	return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int find_control(struct dirwatch *dir, struct err *err)
{
	AUTO_FREE char *path = xasprintf("%s/.leasefs", dir->path);
	AUTO_CLOSE int found = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (found < 0)
		return err_sys(err, "%s", path);
	if (dir->control < 0 || !same_file(found, dir->control)) {
		let_go(dir);
		dir->control = fd_take(&found);
		pinned_recover_all(dir->control);
	}
	if (dir->inotify_watch < 0)
		watch(dir, path);
	return 0;
}

static int read_status(struct dirwatch *dir, struct err *err)
{
	AUTO_BUF struct buf text = { 0 };
	json_t *status;

	if (file_read_at(dir->control, "status.json", LONGEST_STATUS, &text, err) < 0)
		return -1;
	status = json_parse(buf_str(&text), text.len, err);
	if (!status)
		return err_wrap(err, "status.json");
	json_decref(dir->status);
	dir->status = status;
	return 0;
}

static int read_control(struct dirwatch *dir, struct err *err)
{
	struct pinned *current;

	if (read_status(dir, err) < 0)
		return -1;
	current = pinned_open_current(dir->control, err);
	/* Before the first generation there is no `current`; its arrival is an event. */
	if (!current)
		return err->code == ENOENT &&
				       faccessat(dir->control, "current", F_OK, AT_SYMLINK_NOFOLLOW)
			       ? 0
			       : -1;
	pinned_set(&dir->latest, current);
	pinned_set(&current, NULL);
	if (dir->latest->generation > json_get_int(dir->status, "generation", 0) &&
	    read_status(dir, err) < 0)
		return -1;
	pinned_update_all(dir->status);
	return 0;
}

static void note_trouble(struct dirwatch *dir, bool gone)
{
	int cause = dir->trouble.code;
	msec_t now = timer_now();

	/* Other causes, such as a lack of descriptors, are no reason to give up the pins. */
	if ((gone && cause == ENOENT) || cause == ENOTCONN || cause == ECONNABORTED)
		let_go(dir);
	dir->lost_since = msec_min(dir->lost_since, now);
	dirwatch_look_by(
		dir, now + msec_min(FIRST_RETRY_MS + (now - dir->lost_since) / 4, LAST_RETRY_MS));
}

void dirwatch_look(struct dirwatch *dir)
{
	timer_cancel(&dir->timer);
	if (find_control(dir, &dir->trouble) < 0) {
		note_trouble(dir, true);
	} else if (read_control(dir, &dir->trouble) < 0) {
		err_wrap(&dir->trouble, "%s/.leasefs", dir->path);
		note_trouble(dir, false);
	} else {
		dir->lost_since = NEVER;
		if (dir->inotify_watch < 0 || !dir->mounts.ready)
			dirwatch_look_by(dir,
					 timer_now() + (dir->inotify_watch < 0 ? POLL_MS : SECOND));
	}
}

void dirwatch_look_by(struct dirwatch *dir, msec_t at)
{
	timer_set_by(&dir->timer, at, on_timer);
}

void dirwatch_open(struct dirwatch *dir, const char *path, void (*changed)(struct dirwatch *))
{
	int mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);

	*dir = (struct dirwatch){
		.path = path,
		.changed = changed,
		.lost_since = NEVER,
		.control = -1,
		.inotify_watch = -1,
		.inotify.fd = -1,
		.mounts.fd = -1,
	};
	if (mounts >= 0)
		loop_watch(&dir->mounts, mounts, EPOLLPRI, on_mounts);
	dirwatch_look(dir);
}

void dirwatch_close(struct dirwatch *dir)
{
	let_go(dir);
	timer_cancel(&dir->timer);
	loop_unwatch(&dir->inotify);
	loop_unwatch(&dir->mounts);
	fd_close(&dir->inotify.fd);
	fd_close(&dir->mounts.fd);
	pinned_set(&dir->latest, NULL);
	json_decref(dir->status);
}

const char *dirwatch_name(const struct dirwatch *dir)
{
	const char *name = json_get_str(dir->status, "name");

	return name ? name : dir->path;
}

bool dirwatch_ready(const struct dirwatch *dir)
{
	return dir->lost_since == NEVER && json_get_bool(dir->status, "ready") && dir->latest &&
	       dir->latest->fd >= 0;
}

const json_t *dirwatch_withheld(const struct dirwatch *dir)
{
	json_t *file;
	size_t index;

	json_array_foreach(json_object_get(dir->status, "files"), index, file)
		if (streq(json_get_str(file, "state"), "withheld"))
			return file;
	return NULL;
}

static bool is_lacking(const json_t *entry)
{
	const char *state = json_get_str(entry, "state");

	return state && json_get_str(entry, "path") && !streq(state, "fresh") &&
	       !streq(state, "stale") && !json_get_bool(entry, "lazy");
}

static void describe(struct buf *out, const json_t *entry)
{
	const char *provider = json_get_str(entry, "provider");
	const char *error = json_get_str(entry, "error");

	if (provider)
		buf_printf(out, "%s secret ", provider);
	else
		buf_add_str(out, "file ");
	buf_printf(out, "%s (%s%s%s)", json_get_str(entry, "path"), json_get_str(entry, "state"),
		   error ? ": " : "", error ? error : "");
}

static size_t describe_some(struct buf *out, const json_t *entries)
{
	size_t index, count = 0;
	json_t *entry;

	json_array_foreach(entries, index, entry) {
		if (!is_lacking(entry) || count++ >= NAMES_PER_LINE)
			continue;
		buf_add_str(out, count > 1 ? ", " : "");
		describe(out, entry);
	}
	if (count > NAMES_PER_LINE)
		buf_printf(out, " and %zu more", count - NAMES_PER_LINE);
	return count;
}

void dirwatch_log_waiting(const struct dirwatch *dir)
{
	AUTO_BUF struct buf what = { 0 };

	if (dir->lost_since != NEVER) {
		log_info("waiting for %s", dir->trouble.text);
		return;
	}
	if (!describe_some(&what, json_object_get(dir->status, "secrets")) &&
	    !describe_some(&what, json_object_get(dir->status, "files")))
		buf_add_str(&what, "its files");
	log_info("task %s: waiting for %s", dirwatch_name(dir), buf_str(&what));
}

void dirwatch_log_lacking(const struct dirwatch *dir)
{
	static const char *const lists[] = { "secrets", "files" };
	json_t *entry;
	size_t index;

	if (dir->lost_since != NEVER)
		log_error("  cannot read %s", dir->trouble.text);
	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		json_array_foreach(json_object_get(dir->status, lists[i]), index, entry) {
			AUTO_BUF struct buf line = { 0 };

			if (!is_lacking(entry))
				continue;
			describe(&line, entry);
			log_error("  %s", buf_str(&line));
		}
	}
}
