#include "backend/base/file.h"
#include "backend/base/path.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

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
