#include "mount/notify/trust.h"

#include "backend/base/mount_api.h"
#include "backend/base/path.h"
#include "backend/base/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

static int trust_plain(const struct stat *dir, struct err *err)
{
	if (path_is_stranger(dir->st_uid))
		return err_code(err, EPERM, "it is not on a leasefs mount, and uid %u owns it",
				dir->st_uid);
	if (dir->st_mode & S_IWOTH || (dir->st_mode & S_IWGRP && dir->st_gid != getegid()))
		return err_code(err, EPERM,
				"it is not on a leasefs mount, and other users can write in it");
	return 0;
}

/* A mount shows any owners that its server likes. Without allow_other, only its maker gets in. */
static int trust_mount(const char *description, struct err *err)
{
	const char *option = strstr(description, "user_id=");
	uid_t maker = option ? (uid_t)strtoul(option + strlen("user_id="), NULL, 10) : 0;

	if (geteuid() == 0 && strstr(description, ",allow_other") && path_is_stranger(maker))
		return err_code(err, EPERM, "it is on a mount that uid %u serves", maker);
	return 0;
}

int trust_directory(int control, struct err *err)
{
	AUTO_FREE char *description = NULL;
	struct stat own, parent;
	struct statfs fs;

	if (fstat(control, &own) < 0 || fstatat(control, "..", &parent, 0) < 0 ||
	    fstatfs(control, &fs) < 0)
		return err_sys(err, ".leasefs");
	if (fs.f_type == FUSE_SUPER_MAGIC) {
		description = procfs_describe_mount(own.st_dev);
		if (description && trust_mount(description, err) < 0)
			return -1;
		/* Without /proc, one FUSE mount is like another. */
		if (own.st_dev == parent.st_dev &&
		    (!description || str_after(description, "fuse.leasefs ")))
			return 0;
	}
	return trust_plain(&parent, err) < 0 ? -1 : trust_plain(&own, err);
}
