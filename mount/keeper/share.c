#include "mount/keeper/share.h"

#include "backend/base/file.h"
#include "backend/base/path.h"
#include "backend/store/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static const struct part {
	const char *name;
	mode_t access; /* the group's, to its directories */
	int depth;
} parts[] = {
	{ DISK_KEYRING, S_IRWXG, 1 }, { DISK_STORE, S_IRGRP | S_IXGRP, 1 },
	{ DISK_STATE, S_IRWXG, 2 },   { DISK_LOGINS, S_IRWXG, 1 },
	{ DISK_ASIDE, S_IRWXG, 0 },
};

/* Otherwise a worker could give a second name here to any file of root's. */
static bool hard_links_are_protected(void)
{
	AUTO_BUF struct buf setting = { 0 };
	struct err ignored;

	return file_read("/proc/sys/fs/protected_hardlinks", 16, &setting, &ignored) == 0 &&
	       buf_str(&setting)[0] == '1';
}

/* `fd` may be open with O_PATH. What an earlier worker of another uid made goes to this one. */
static int share_one(int fd, const struct account *account, mode_t access)
{
	struct stat info;
	char path[32];
	mode_t mode;

	if (fstat(fd, &info) < 0)
		return -1;
	if (info.st_uid == account->uid ||
	    !(S_ISDIR(info.st_mode) ||
	      (S_ISREG(info.st_mode) && (info.st_nlink == 1 || hard_links_are_protected()))))
		return 0;
	if (info.st_uid != 0)
		return fchownat(fd, "", account->uid, account->gid, AT_EMPTY_PATH);
	mode = (info.st_mode & (S_IRWXU | S_IRWXO)) |
	       (S_ISDIR(info.st_mode) ? access : access & ~(mode_t)S_IXGRP);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (info.st_gid != account->gid && fchownat(fd, "", 0, account->gid, AT_EMPTY_PATH) < 0)
		return -1;
	return (info.st_mode & ALLPERMS) == mode ? 0 : chmod(path, mode);
}

/* The worker may change it meanwhile, so no link is followed, and what vanishes is no failure. */
static int share_tree(int fd, const struct account *account, mode_t access, int depth)
{
	int listing = depth ? openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	DIR *dir = listing < 0 ? NULL : fdopendir(listing);
	int result = 0;

	for (const struct dirent *entry; dir && result == 0 && (entry = readdir(dir));) {
		AUTO_CLOSE int inner =
			entry->d_name[0] == '.'
				? -1
				: openat(listing, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

		if (inner >= 0)
			result = share_tree(inner, account, access, depth - 1);
	}
	if (dir)
		closedir(dir);
	return result < 0 ? -1 : share_one(fd, account, access);
}

static int share_root(const char *state_dir, const struct account *account, struct err *err)
{
	AUTO_CLOSE int fd = path_open(state_dir, O_PATH | O_DIRECTORY, 0, err);
	const mode_t open_to_all = S_IROTH | S_IXOTH;
	struct stat info;

	if (fd < 0)
		return -1;
	if (fstat(fd, &info) == 0 &&
	    (info.st_uid == account->uid || (info.st_mode & open_to_all) == open_to_all))
		return 0;
	if (info.st_gid != account->gid && !disk_is_all_ours(state_dir))
		return err_set(err, "%s is closed, and holds files that are not leasefs's",
			       state_dir);
	return share_one(fd, account, S_IRGRP | S_IXGRP) < 0
		       ? err_sys(err, "cannot share %s", state_dir)
		       : 0;
}

int share_state(const char *state_dir, const struct account *account, const char *wanted,
		struct err *err)
{
	if (geteuid() != 0)
		return 0;
	if (disk_check_root(state_dir, err) < 0 || share_root(state_dir, account, err) < 0)
		return -1;
	for (const struct part *part = parts; part < parts + ARRAY_LEN(parts); part++) {
		AUTO_FREE char *path = disk_join(state_dir, part->name);
		AUTO_CLOSE int fd = -1;

		if (streq(part->name, wanted) && disk_make_dir(path, err) < 0)
			return -1;
		fd = path_open(path, O_PATH | O_DIRECTORY, 0, err);
		if (fd >= 0 && share_tree(fd, account, part->access, part->depth) < 0)
			return err_sys(err, "cannot share %s", path);
	}
	return 0;
}
