#include "mount/notify/look.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/mount_api.h"
#include "backend/base/path.h"
#include "mount/notify/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LONGEST_STATUS (64 * MIB)
#define EVENTS (IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE | IN_MOVE_SELF | IN_ATTRIB)

static bool answers_at(const char *path, dev_t device)
{
	struct statx info;
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type == FUSE_SUPER_MAGIC &&
	       statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &info) == 0 &&
	       makedev(info.stx_dev_major, info.stx_dev_minor) == device;
}

/* Why .leasefs or its status cannot be read. A task's directory is bound, or lies in the mount. */
static enum look_result classify(const struct look *look, bool has_control)
{
	AUTO_FREE char *copy = xstrdup(look->path);
	dev_t device = look->identity.device;
	int cause = look->trouble.code;

	if (cause == ENOTCONN || cause == ECONNABORTED)
		return LOOK_GONE;
	if (cause == EPERM)
		return has_control ? LOOK_TROUBLE : LOOK_REFUSED;
	if (cause != ENOENT && cause != EACCES && cause != ESTALE)
		return LOOK_TROUBLE;
	if (cause == ESTALE || answers_at(look->path, device) || answers_at(dirname(copy), device))
		return LOOK_AWAY;
	return cause == ENOENT && !has_control ? LOOK_GONE : LOOK_TROUBLE;
}

/* The daemon keeps spare pins for whoever has just opened the status, should the task use all up.
 */
static struct pinned *pin(int control, const char *name, struct err *err)
{
	AUTO_CLOSE int status = openat(control, "status.json", O_RDONLY | O_CLOEXEC);

	return pinned_read(control, name, err);
}

static void recover(struct look *look)
{
	struct pinned *found;
	struct err ignored;
	json_t *name;
	size_t i;

	json_array_foreach(look->lost, i, name)
		if ((found = pin(look->control, json_string_value(name), &ignored)))
			*PUSH(look->recovered, look->recovered_count) = found;
}

void look_blank_report(struct report *report)
{
	struct report blank = { .flags = report->flags };

	memcpy(blank.key, report->key, sizeof(blank.key));
	*report = blank;
}

static void send_report(struct look *look, int line)
{
	int id;

	if (look->calls)
		return;
	id = *look->report.key ? ioctl(line, REPORT_IOCTL, &look->report) : 0;
	look->id = id > 0 ? id : 0;
}

/* What stands in for the ioctl and the pins. A worker that dies may answer, and its successor too.
 */
static int call_daemon(struct look *look)
{
	static _Atomic uint64_t serial;
	struct report_call call = { .serial = ++serial, .report = look->report };
	struct report_answer answer = { 0 };
	bool connected;

	memcpy(call.pins, look->pins, sizeof(call.pins));
	if (look->current)
		call.pins[ARRAY_LEN(call.pins) - 1] = (uint64_t)look->current->generation;
	connected = send(look->line, &call, sizeof(call), MSG_NOSIGNAL) > 0;
	while (connected && answer.serial != call.serial)
		connected = recv(look->line, &answer, sizeof(answer), 0) > 0;
	look->id = answer.id > 0 ? answer.id : 0;
	if (connected && !answer.error)
		return 0;
	look->result = connected ? LOOK_TROUBLE : LOOK_GONE;
	return err_set(&look->trouble, "%s: %s%s", look->path,
		       connected ? "its files cannot be written: " : "its daemon has ended",
		       connected ? strerror(answer.error) : "");
}

/* Whoever may only search the directory has no reports to make. */
static int open_line(int control)
{
	int line = openat(control, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return line < 0 && errno == EACCES ? fcntl(control, F_DUPFD_CLOEXEC, 0) : line;
}

/* The report comes before any pin, which the daemon would take for an old notifier's. */
static int open_control(struct look *look, const char *path)
{
	AUTO_CLOSE int control =
		path_open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0, &look->trouble);
	struct stat info;

	if (control < 0)
		return -1;
	if (fstat(control, &info) < 0)
		return err_sys(&look->trouble, "%s", path);
	if (info.st_dev != look->identity.device || info.st_ino != look->identity.inode) {
		if (trust_directory(control, &look->trouble) < 0)
			return err_wrap(&look->trouble, "%s", look->path);
		look->control = open_line(control);
		if (look->control < 0)
			return err_sys(&look->trouble, "%s", path);
		look->identity = (struct look_identity){ info.st_dev, info.st_ino };
		look->latest = 0;
		look->watch = -1;
		free(look->known_candidate);
		look->known_candidate = NULL;
		look_blank_report(&look->report);
		send_report(look, look->control);
		recover(look);
	} else {
		send_report(look, look->line);
	}
	if (look->watch < 0)
		look->watch = inotify_add_watch(look->inotify, path, EVENTS);
	return fd_take(&control);
}

static int read_current(struct look *look, int control, struct err *err)
{
	char name[NAME_MAX + 1] = "";
	struct stat info;

	/* Before the first generation there is none; its arrival is an event. */
	if (readlinkat(control, "current", name, sizeof(name) - 1) < 0)
		return errno == ENOENT ? 0 : err_sys(err, "current");
	if (fstatat(control, name, &info, 0) < 0)
		return err_sys(err, "current");
	if (info.st_ino != look->latest && !(look->current = pin(control, name, err)))
		return -1;
	look->has_current = true;
	return 0;
}

static int read_status(struct look *look, int control, struct err *err)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read_at(control, "status.json", LONGEST_STATUS, &text, err) < 0)
		return -1;
	look->status = json_parse(buf_str(&text), text.len, err);
	return look->status ? 0 : err_wrap(err, "status.json");
}

static void read_candidate(struct look *look, int control)
{
	const char *name = json_get_str(look->status, "candidate");
	struct err ignored;

	if (look->id && name && !streq(name, look->known_candidate) &&
	    (look->candidate = pin(control, name, &ignored)))
		fd_close(&look->candidate->fd);
}

void look_take(struct job *job)
{
	struct look *look = container_of(job, struct look, job);
	AUTO_FREE char *path = xasprintf("%s/.leasefs", look->path);
	AUTO_CLOSE int control = -1;
	struct err *err = &look->trouble;

	if (look->calls && call_daemon(look) < 0)
		return;
	if ((control = open_control(look, path)) < 0) {
		look->result = classify(look, false);
		return;
	}
	if (read_current(look, control, err) < 0)
		look->result = err->code == EPROTONOSUPPORT || err->code == EPERM ? LOOK_REFUSED
										  : LOOK_TROUBLE;
	if (look->calls && look->current && call_daemon(look) < 0)
		return;
	if (read_status(look, control, err) < 0)
		look->result = classify(look, true);
	read_candidate(look, control);
	if (look->result != LOOK_READ)
		err_wrap(err, "%s", path);
}

void look_free(struct look *look)
{
	for (size_t i = 0; i < look->recovered_count; i++)
		pinned_set(&look->recovered[i], NULL);
	pinned_set(&look->current, NULL);
	pinned_set(&look->candidate, NULL);
	fd_close(&look->control);
	fd_close(&look->line);
	free(look->known_candidate);
	json_decref(look->status);
	json_decref(look->lost);
	free(look->recovered);
	free(look->path);
	free(look);
}
