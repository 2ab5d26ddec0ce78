/* Opens for the worker what root has listed, and nothing else. */
#include "backend/base/file.h"
#include "backend/base/path.h"
#include "backend/store/disk.h"
#include "mount/ipc/file_list.h"
#include "mount/keeper/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

/* The only flags that there are. */
static const struct way {
	int flags;
	enum file_use use;
} ways[] = {
	{ O_RDONLY, USE_READ },
	{ O_RDONLY | O_DIRECTORY, USE_DIRECTORY },
	{ O_WRONLY | O_APPEND | O_CREAT, USE_APPEND },
};

static bool is_listed(const struct buf *list, enum file_use use, const char *path)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *parent = slash ? xmemdup(path, (size_t)(slash - path)) : NULL;

	return file_list_has(list, use, path) ||
	       (use == USE_READ && parent && !streq(slash, "/..") &&
		file_list_has(list, USE_DIRECTORY, parent));
}

/* Adds USE_COMPUTED to `list` if one of them has it. One that is unreadable has nothing. */
static bool is_in_stored_list(const struct launch *launch, struct buf *list, enum file_use use,
			      const char *path)
{
	AUTO_FREE char *dir = disk_join(launch->state_dir, DISK_FILES);
	AUTO_NAMES struct names names = { 0 };
	struct err ignored;

	disk_list(dir, &names, &ignored);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_BUF struct buf stored = { 0 };

		if (streq(names.at[i], FILE_LIST_LASTING) ||
		    (!launch->is_run && str_after(names.at[i], FILE_LIST_TASK)))
			file_list_read(launch->state_dir, names.at[i], &stored, &ignored);
		if (is_listed(&stored, use, path))
			return true;
		if (file_list_has(&stored, USE_COMPUTED, NULL))
			file_list_add(list, USE_COMPUTED, "");
	}
	return false;
}

static bool is_beneath_a_root(const struct buf *list, const char *real_path)
{
	for (const char *entry = NULL; (entry = file_list_next(list, entry));) {
		AUTO_FREE char *root = *entry == USE_ROOT ? realpath(entry + 1, NULL) : NULL;
		const char *rest = root ? str_after(real_path, root) : NULL;

		if (rest && (*rest == '/' || streq(root, "/")))
			return true;
	}
	return !file_list_has(list, USE_ROOT, NULL);
}

/*
 * By what it is, whatever links led to it. Some files of /proc would give away a process's memory,
 * and so would a memfd, which has no links.
 */
static int check_computed(const struct buf *list, const char *path, int fd, struct err *err)
{
	char link[32], real_path[PATH_MAX] = "";
	struct statfs fs;
	struct stat info;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fd < 0 || fstat(fd, &info) < 0 || fstatfs(fd, &fs) < 0 ||
	    readlink(link, real_path, sizeof(real_path) - 1) < 0)
		return err_sys(err, "%s", path);
	if (!is_beneath_a_root(list, real_path))
		return err_code(err, EACCES, "%s is outside file_roots", path);
	if (!S_ISREG(info.st_mode) || !info.st_nlink ||
	    (fs.f_type == PROC_SUPER_MAGIC && !(info.st_mode & S_IROTH)))
		return err_code(err, EINVAL, "%s is not a regular file", path);
	return 0;
}

/* It looks first, since opening a device can do something. */
static int open_computed(const struct buf *list, const char *path, struct err *err)
{
	AUTO_CLOSE int probe = open(path, O_PATH | O_CLOEXEC), fd = -1;

	if (check_computed(list, path, probe, err) < 0 ||
	    (fd = path_open(path, O_RDONLY | O_NONBLOCK, 0, err)) < 0 ||
	    check_computed(list, path, fd, err) < 0)
		return -1;
	return fd_take(&fd);
}

int open_listed(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	const char *path = request->message.text;
	int flags = request->message.number;
	enum file_use use = flags == PATH_CONNECT ? USE_CONNECT : 0;
	AUTO_BUF struct buf list = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(ways); i++)
		if (ways[i].flags == (flags & ~O_NONBLOCK))
			use = ways[i].use;
	if (file_read_whole(keeper->fds[KEPT_FILES], &list, err) < 0)
		return -1;
	if (use &&
	    (is_listed(&list, use, path) || is_in_stored_list(&keeper->launch, &list, use, path)))
		return requests_reply_with(request, use == USE_CONNECT
							    ? path_connect(path, err)
							    : path_open(path, flags, 0600, err));
	if (use == USE_READ && file_list_has(&list, USE_COMPUTED, NULL))
		return requests_reply_with(request, open_computed(&list, path, err));
	return err_code(err, EACCES, "%s: neither the configuration nor an added task names it",
			path);
}

/* The worker can only choose among root's lists. Sockets that it gives up are remembered. */
int settle_lists(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	AUTO_BUF struct buf all = { 0 }, kept = { 0 };
	bool keeps = true, found = false;
	int fd;

	if (file_read_whole(keeper->fds[KEPT_FILES], &all, err) < 0 ||
	    !file_list_has(&all, USE_CONFIG, request->message.text))
		return -1;
	for (const char *entry = NULL; (entry = file_list_next(&all, entry));) {
		if (*entry == USE_CONFIG) {
			keeps = !found && streq(entry + 1, request->message.text);
			found |= keeps;
		}
		if (keeps)
			buf_add(&kept, entry, strlen(entry) + 1);
	}
	for (const char *entry = NULL; (entry = file_list_next(&all, entry));)
		if (*entry == USE_SANDBOX_SOCKET || *entry == USE_FORMER_SOCKET)
			file_list_add(&kept, USE_FORMER_SOCKET, entry + 1);
	if ((fd = file_list_keep(&kept, err)) < 0)
		return -1;
	close(keeper->fds[KEPT_FILES]);
	keeper->fds[KEPT_FILES] = fd;
	return 0;
}
