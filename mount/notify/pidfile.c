#include "mount/notify/pidfile.h"

#include "backend/base/file.h"
#include "backend/base/path.h"
#include "backend/base/procfs.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST 4096

static int read_pid(const char *path, pid_t *pid, struct stat *info, struct err *err)
{
	AUTO_CLOSE int fd = path_open(path, O_RDONLY | O_NONBLOCK, 0, err);
	AUTO_BUF struct buf text = { 0 };
	long number;
	char *end;

	if (fd < 0 || file_read_fd(fd, path, LONGEST, &text, err) < 0)
		return -1;
	number = strtol(buf_str(&text), &end, 10);
	if (number <= 0 || number > INT_MAX || !strchr(" \t\r\n", *end))
		return err_set(err, "%s does not hold a pid", path);
	*pid = (pid_t)number;
	return fstat(fd, info) < 0 ? err_sys(err, "%s", path) : 0;
}

static int check_writers(const char *path, const struct stat *file, pid_t pid, struct err *err)
{
	if (file->st_mode & S_IWOTH)
		return err_set(err, "%s is refused: anybody can write it", path);
	if (path_is_stranger(file->st_uid) && !procfs_has_id(pid, "Uid", file->st_uid))
		return err_set(err, "%s is refused: uid %u owns it, and process %d is not theirs",
			       path, file->st_uid, pid);
	/* A user answers for a group that they let write, as far as their own processes go. */
	if (file->st_mode & S_IWGRP && file->st_uid == 0 && file->st_gid != 0 &&
	    !procfs_has_id(pid, "Gid", file->st_gid))
		return err_set(err,
			       "%s is refused: group %u can write it, and process %d is not theirs",
			       path, file->st_gid, pid);
	return 0;
}

int pidfile_open(const char *path, pid_t *pid, struct err *err)
{
	AUTO_CLOSE int process = -1;
	struct stat info = { 0 };

	if (read_pid(path, pid, &info, err) < 0)
		return -1;
	/* Before the check, so that a later process with that pid gets no signal. */
	process = (int)syscall(SYS_pidfd_open, *pid, 0);
	if (process < 0)
		return err_sys(err, "%s: process %d", path, *pid);
	if (poll(&(struct pollfd){ process, POLLIN, 0 }, 1, 0) > 0)
		return err_set(err, "%s: process %d has ended", path, *pid);
	return check_writers(path, &info, *pid, err) < 0 ? -1 : fd_take(&process);
}
