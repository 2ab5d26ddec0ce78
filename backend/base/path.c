#include "backend/base/path.h"

#include "backend/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define MOST_LINKS 40

static bool is_steered(int dir, const struct stat *link)
{
	struct stat holder;

	if (geteuid() != 0)
		return false;
	return fstat(dir, &holder) < 0 || link->st_uid != 0 || holder.st_uid != 0 ||
	       (holder.st_mode & (S_IWGRP | S_IWOTH) && !(holder.st_mode & S_ISVTX));
}

static int open_or_make(int dir, const char *name)
{
	int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC), made;
	mode_t mask;

	if (fd >= 0 || errno != ENOENT)
		return fd;
	mask = umask(022);
	made = mkdirat(dir, name, 0755);
	umask(mask);
	return made < 0 && errno != EEXIST ? -1
					   : openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

/* Moves `*dir` along `path`, a name at a time. */
static int walk(int *dir, const char *path, int *links, struct err *err)
{
	for (size_t len; *path; path += len) {
		char target[PATH_MAX] = "";
		AUTO_FREE char *name = xmemdup(path, len = *path == '/' ? 1 : strcspn(path, "/"));
		AUTO_CLOSE int next = open_or_make(*dir, name);
		struct stat info;

		len += strspn(path + len, "/");
		if (next < 0 || fstat(next, &info) < 0)
			return err_sys(err, "%s", name);
		if (S_ISDIR(info.st_mode)) {
			fd_close(dir);
			*dir = fd_take(&next);
		} else if (readlinkat(next, "", target, sizeof(target) - 1) < 0) {
			return err_code(err, ENOTDIR, "%s is not a directory", name);
		} else if (is_steered(*dir, &info)) {
			return err_code(err, EPERM,
					"%s is a link that another user controls, "
					"and root does not follow it",
					name);
		} else if (++*links > MOST_LINKS) {
			return err_code(err, ELOOP, "%s: too many links", name);
		} else if (walk(dir, target, links, err) < 0) {
			return -1;
		}
	}
	return 0;
}

int path_open_parent(const char *path, const char **name, struct err *err)
{
	AUTO_FREE char *parent = NULL;
	AUTO_CLOSE int dir = -1;
	int links = 0;

	if (*path != '/')
		return err_set(err, "the path is not absolute");
	*name = strrchr(path, '/') + 1;
	parent = xmemdup(path, (size_t)(*name - path));
	return walk(&dir, parent, &links, err) < 0 ? -1 : fd_take(&dir);
}

static char *temporary_name(void)
{
	uint64_t dice = 0;

	(void)!getrandom(&dice, sizeof(dice), 0);
	return xasprintf(".leasefs-%016" PRIx64, dice);
}

static int put_in_place(int dir, const char *temporary, const char *name, struct err *err)
{
	if (renameat(dir, temporary, dir, name) == 0)
		return 0;
	err_sys(err, "cannot replace it");
	unlinkat(dir, temporary, 0);
	return -1;
}

int path_replace_file(int dir, const char *name, const struct buf *data, const struct stat *like,
		      struct err *err)
{
	AUTO_FREE char *temporary = temporary_name();
	AUTO_CLOSE int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	mode_t mode = like->st_mode & 0777;

	if (fd < 0)
		return err_sys(err, "cannot write in its directory");
	/* The group's bits must not fall to another group. */
	if (fchown(fd, like->st_uid, like->st_gid) < 0 && fchown(fd, (uid_t)-1, like->st_gid) < 0)
		mode = (mode & 0707) | (mode & 0007) << 3;
	if (fchmod(fd, mode) < 0 || file_write_all(fd, data->data, data->len) < 0) {
		err_sys(err, "cannot write it");
		unlinkat(dir, temporary, 0);
		return -1;
	}
	/* A program cannot be run while it is open for writing. */
	fd_close(&fd);
	return put_in_place(dir, temporary, name, err);
}

int path_replace_link(int dir, const char *name, const char *target, struct err *err)
{
	AUTO_FREE char *temporary = temporary_name();

	if (symlinkat(target, dir, temporary) < 0)
		return err_sys(err, "cannot write in its directory");
	return put_in_place(dir, temporary, name, err);
}

bool path_holds(int dir, const char *name, const struct buf *data)
{
	AUTO_CLOSE int fd = -1;
	struct stat info;

	if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(info.st_mode) ||
	    (size_t)info.st_size != data->len)
		return false;
	fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return file_holds(fd, data);
}

bool path_links_to(int dir, const char *name, const char *target)
{
	char found[PATH_MAX] = "";

	return readlinkat(dir, name, found, sizeof(found) - 1) > 0 && streq(found, target);
}
