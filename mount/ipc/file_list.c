#include "mount/ipc/file_list.h"

#include "backend/base/file.h"
#include "backend/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "format 1"

const char *file_list_next(const struct buf *list, const char *entry)
{
	const char *next = entry ? entry + strlen(entry) + 1 : buf_str(list);

	return next < buf_str(list) + list->len && *next ? next : NULL;
}

bool file_list_has(const struct buf *list, enum file_use use, const char *path)
{
	for (const char *entry = NULL; (entry = file_list_next(list, entry));)
		if (*entry == (char)use && (!path || streq(entry + 1, path)))
			return true;
	return false;
}

void file_list_add(struct buf *list, enum file_use use, const char *path)
{
	if (path && !file_list_has(list, use, path))
		buf_printf(list, "%c%s%c", use, path, '\0');
}

int file_list_keep(const struct buf *list, struct err *err)
{
	int fd = file_in_memory(buf_str(list), list->len, err);

	/* Each reload adds to it, from a process of its own. */
	if (fd >= 0)
		fcntl(fd, F_SETFL, O_APPEND);
	return fd;
}

/* A state directory such as /tmp lets others make this name. */
static int open_lists(const char *dir, struct err *err)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, dir);
	struct stat info;

	if (fd < 0 || fstat(fd, &info) < 0)
		return err_sys(err, "%s", dir);
	if (info.st_uid != geteuid() || info.st_mode & (S_IWGRP | S_IWOTH))
		return err_code(err, EPERM, "another user can write to %s", dir);
	return fd_take(&fd);
}

int file_list_read(const char *state_dir, const char *name, struct buf *list, struct err *err)
{
	AUTO_FREE char *dir = disk_join(state_dir, DISK_FILES);
	AUTO_CLOSE int lists = open_lists(dir, err);
	AUTO_BUF struct buf file = { 0 };

	if (lists < 0 || file_read_at(lists, name, SIZE_MAX / 2, &file, err) < 0)
		return -1;
	if (file.len < sizeof(FORMAT) || !streq(file.data, FORMAT) || file.data[file.len - 1])
		return err_set(err, "%s/%s is damaged, or newer than this leasefs", dir, name);
	buf_add(list, file.data + sizeof(FORMAT), file.len - sizeof(FORMAT));
	return 0;
}

int file_list_extend(const char *state_dir, const char *name, const struct buf *entries,
		     struct err *err)
{
	AUTO_FREE char *dir = disk_join(state_dir, DISK_FILES);
	AUTO_CLOSE int lists = disk_make_dir(dir, err) < 0 ? -1 : open_lists(dir, err);
	AUTO_BUF struct buf list = { 0 }, file = { 0 };
	size_t before = SIZE_MAX;

	if (lists < 0)
		return -1;
	flock(lists, LOCK_EX);
	if (file_list_read(state_dir, name, &list, err) == 0)
		before = list.len;
	else if (err->code != ENOENT)
		return -1;
	for (const char *entry = NULL; (entry = file_list_next(entries, entry));)
		file_list_add(&list, (enum file_use) * entry, entry + 1);
	buf_add(&file, FORMAT, sizeof(FORMAT));
	buf_add(&file, buf_str(&list), list.len);
	return list.len == before ? 0 : disk_put(dir, name, &file, err);
}

void file_list_remove(const char *state_dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/" DISK_FILES "/%s", state_dir, name);

	unlink(path);
}
