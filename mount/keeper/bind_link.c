/*
 * Symbolic links that are mounted over files. A bind of the file itself would stay on one version,
 * and a real link can be made neither on a read-only root nor in place of a bind.
 */
#include "backend/base/file.h"
#include "backend/base/mount_api.h"
#include "mount/ipc/placeholder.h"
#include "mount/keeper/bind.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

/* Before Linux 6.15, only what is mounted somewhere can be bound. */
static int open_scratch(void)
{
	AUTO_CLOSE int context = fsopen("tmpfs", FSOPEN_CLOEXEC), scratch = -1;

	if (context < 0 ||
	    fsconfig(context, FSCONFIG_SET_STRING, "source", "leasefs-link", 0) < 0 ||
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
	    (scratch = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)) <
		    0 ||
	    unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    move_mount(scratch, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return -1;
	return fd_take(&scratch);
}

int bind_make_links(struct binding *binding)
{
	const struct bind_wanted *mount = binding->mount;
	AUTO_CLOSE int scratch = mount->link_count ? open_scratch() : -1;

	for (size_t i = 0; i < mount->link_count; i++) {
		AUTO_FREE char *name = xasprintf("%zu", i);
		AUTO_FREE char *target =
			xasprintf("%s/%s", mount->links_lead_to, mount->links[i].name);

		if (scratch < 0 || symlinkat(target, scratch, name) < 0)
			return err_sys(binding->err, "cannot make a link");
		/* In a sticky directory, fs.protected_symlinks lets it follow only its own. */
		(void)!fchownat(scratch, name, mount->process->uid, mount->process->gid,
				AT_SYMLINK_NOFOLLOW);
		binding->links[i] = open_tree(
			scratch, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
		if (binding->links[i] < 0)
			return err_sys(binding->err, "cannot bind a link");
	}
	return 0;
}

static bool is_placeholder(const struct binding *binding, const char *own_fd,
			   const struct stat *info, const char *name)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int fd = -1;

	buf_printf(&text, PLACEHOLDER_FORMAT, name);
	if ((size_t)info->st_size != text.len)
		return false;
	fd = openat(binding->own_dir, own_fd, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return file_holds(fd, &text);
}

/* Covering a file of the caller's choice, such as /etc/passwd, would be a way to root. */
int bind_open_link_place(const struct binding *binding, size_t index)
{
	const struct bind_link *link = &binding->mount->links[index];
	AUTO_FREE char *callers_fd = xasprintf("fd/%d", link->descriptor);
	AUTO_CLOSE int place = openat(binding->process_dir, callers_fd, O_PATH | O_CLOEXEC);
	AUTO_FREE char *own_fd = xasprintf("fd/%d", place);
	char path[PATH_MAX] = "";
	struct stat info;

	if (place < 0 || fstat(place, &info) < 0 ||
	    readlinkat(binding->own_dir, own_fd, path, sizeof(path) - 1) < 0)
		return err_sys(binding->err, "cannot examine its place");
	if (!S_ISREG(info.st_mode) || (info.st_uid != binding->mount->process->uid &&
				       !is_placeholder(binding, own_fd, &info, link->name)))
		return err_set(
			binding->err,
			"%.400s is neither its placeholder nor a regular file of the caller's",
			path);
	return fd_take(&place);
}
