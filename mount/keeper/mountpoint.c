#include "mount/keeper/mountpoint.h"

#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/mount_api.h"
#include "backend/base/path.h"
#include "mount/keeper/fusermount.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define TYPE "fuse.leasefs"
#define FLAGS (MS_NOSUID | MS_NODEV)
#define FD_PATH_SIZE 32

static char *real_directory(const char *path, struct err *err)
{
	AUTO_CLOSE int fd = path_open(path, O_PATH | O_DIRECTORY, 0, err);
	AUTO_FREE char *pinned = xasprintf("/proc/self/fd/%d", fd);
	char real[PATH_MAX] = "";

	if (fd >= 0 && readlink(pinned, real, sizeof(real) - 1) < 0)
		err_sys(err, "%s: cannot resolve it through /proc", path);
	return *real ? xstrdup(real) : NULL;
}

char *mountpoint_resolve(const char *path, struct err *err)
{
	AUTO_FREE char *absolute = file_absolute(path), *parent = NULL;
	size_t len = strlen(absolute);
	char *name, *resolved;

	while (len > 1 && absolute[len - 1] == '/')
		absolute[--len] = '\0';
	name = strrchr(absolute, '/');
	if (name && name != absolute) {
		*name = '\0';
		parent = real_directory(absolute, err);
		*name = '/';
	}
	resolved = parent ? xasprintf("%s%s", parent, name) : xstrdup(absolute);
	if (mountpoint_is_ours(resolved))
		return resolved;
	free(resolved);
	return path_make_dirs(absolute, 0755, err) < 0 ? NULL : real_directory(absolute, err);
}

/* With `option`, unless that is NULL. */
static bool is_mounted(const char *path, const char *option)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry;
	bool found = false;

	while (table && !found && (entry = getmntent(table)))
		found = streq(entry->mnt_type, TYPE) && streq(entry->mnt_dir, path) &&
			(!option || hasmntopt(entry, option));
	if (table)
		endmntent(table);
	return found;
}

bool mountpoint_is_ours(const char *path)
{
	return is_mounted(path, NULL);
}

/* Opens the resolved `path`, unless somebody has put a link on the way since. */
static int pin(const char *path, char pinned[FD_PATH_SIZE])
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return -1;
	snprintf(pinned, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
	if (path_links_to(AT_FDCWD, pinned, path))
		return fd_take(&fd);
	errno = ELOOP;
	return -1;
}

bool mountpoint_has_root(const char *path, int fd)
{
	struct statx mounted, given;

	return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, STATX_INO,
		     &mounted) == 0 &&
	       statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &given) == 0 &&
	       mounted.stx_dev_major == given.stx_dev_major &&
	       mounted.stx_dev_minor == given.stx_dev_minor && mounted.stx_ino == given.stx_ino;
}

void mountpoint_allow_programs(const char *path)
{
	unsigned long flags =
		MS_REMOUNT | MS_BIND | FLAGS | (is_mounted(path, "ro") ? MS_RDONLY : 0);
	char pinned[FD_PATH_SIZE];
	AUTO_CLOSE int root = is_mounted(path, "noexec") ? pin(path, pinned) : -1;

	if (root >= 0)
		mount(NULL, pinned, NULL, flags, NULL);
}

void mountpoint_unmount(const char *path)
{
	if (mountpoint_is_ours(path) && umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
		fusermount_unmount(path);
}

int mountpoint_clear(const char *path, struct err *err)
{
	struct statfs totals;

	for (int layers = 0; mountpoint_is_ours(path); layers++) {
		if (statfs(path, &totals) == 0)
			return err_set(err, "another leasefs is mounted on %s", path);
		if (layers == 8)
			return err_set(err, "cannot clear the dead mount on %s; run `umount -l %s`",
				       path, path);
		mountpoint_unmount(path);
	}
	return 0;
}

static int open_device(struct err *err)
{
	int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	if (errno == EACCES)
		return err_code(err, EACCES,
				"no permission to open /dev/fuse; run as root, or have an "
				"administrator `chmod 666 /dev/fuse`");
	return err_code(err, ENODEV,
			"cannot open /dev/fuse: %s; load the module with `modprobe fuse`, or give "
			"a container `--device /dev/fuse`",
			strerror(errno));
}

static int open_root(const char *path, char pinned[FD_PATH_SIZE], struct mounted *mounted,
		     struct err *err)
{
	mounted->writable = pin(path, pinned);
	if (mounted->writable >= 0)
		return 0;
	err_sys(err, "%s", path);
	mountpoint_unmount(path);
	fd_close(&mounted->fuse);
	return -1;
}

/*
 * A read-only superblock would refuse the publisher's renames, so only the mount is read-only, and
 * the publisher gets a copy from before it was.
 */
static int mount_directly(const char *path, struct mounted *mounted, struct err *err)
{
	AUTO_CLOSE int fuse = open_device(err);
	AUTO_FREE char *options = xasprintf(
		"fd=%d,rootmode=%o,user_id=%u,group_id=%u,default_permissions,allow_other", fuse,
		S_IFDIR, geteuid(), getegid());
	char pinned[FD_PATH_SIZE];
	AUTO_CLOSE int place = -1, root = -1;
	int copy;

	if (fuse < 0)
		return -1;
	if ((place = pin(path, pinned)) < 0 || mount("leasefs", pinned, TYPE, FLAGS, options) < 0) {
		if (errno == EINVAL)
			return err_set(err,
				       "cannot mount on %s: /dev/fuse is not the FUSE device; "
				       "`modprobe fuse`, or give a container `--device /dev/fuse`",
				       path);
		if (errno != EPERM && errno != EACCES)
			return err_sys(err, "cannot mount on %s", path);
		return err_code(err, EPERM,
				"no right to mount on %s; run as root, give a container "
				"`--cap-add SYS_ADMIN`, or install fuse3 for fusermount3",
				path);
	}
	mounted->fuse = fd_take(&fuse);
	if (open_root(path, pinned, mounted, err) < 0)
		return -1;
	copy = open_tree(AT_FDCWD, pinned, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (copy < 0)
		return 0;
	root = mounted->writable;
	mounted->writable = copy;
	mount(NULL, pinned, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | FLAGS, NULL);
	return 0;
}

static int mount_with_helper(const char *path, struct mounted *mounted, struct err *err)
{
	char pinned[FD_PATH_SIZE];

	mounted->fuse = fusermount_mount(path, err);
	return mounted->fuse < 0 ? -1 : open_root(path, pinned, mounted, err);
}

int mountpoint_mount(const char *path, struct mounted *mounted, struct err *err)
{
	struct err helper;

	if (mount_directly(path, mounted, err) == 0)
		return 0;
	if (err->code != EPERM || geteuid() == 0)
		return -1;
	if (mount_with_helper(path, mounted, &helper) == 0)
		return 0;
	return err_set(err, "%s (%s)", err->text, helper.text);
}

static bool write_setting(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && file_write_all(fd, text, strlen(text)) == 0;
}

/* The user keeps their own ids. A process that cannot be dumped cannot write its own maps. */
static bool enter_user_namespace(void)
{
	AUTO_FREE char *users = xasprintf("%u %u 1", geteuid(), geteuid());
	AUTO_FREE char *groups = xasprintf("%u %u 1", getegid(), getegid());
	bool entered;

	prctl(PR_SET_DUMPABLE, 1);
	entered = unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
		  write_setting("/proc/self/setgroups", "deny") &&
		  write_setting("/proc/self/uid_map", users) &&
		  write_setting("/proc/self/gid_map", groups);
	harden_process();
	return entered;
}

/* A user namespace comes last, because inside it the command loses sudo and other users' names. */
int mountpoint_mount_privately(const char *path, struct mounted *mounted, struct err *err)
{
	AUTO_CLOSE int probe = open_device(err);
	struct err helper;

	if (probe < 0)
		return -1;
	if (unshare(CLONE_NEWNS) < 0) {
		if (mount_with_helper(path, mounted, &helper) == 0)
			return 0;
		if (!enter_user_namespace())
			return err_set(
				err,
				"no right to mount: run as root, give a container `--cap-add "
				"SYS_ADMIN`, install fuse3 or allow user namespaces (%s)",
				helper.text);
	}
	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 && errno != EINVAL)
		return err_sys(err, "no right to mount: run as root, or install fuse3");
	return mount_directly(path, mounted, err);
}
