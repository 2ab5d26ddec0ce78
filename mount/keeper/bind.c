/*
 * Runs as root on behalf of a process that may be hostile. So it acts on descriptors, never on a
 * path twice, and unmounts only what is a leasefs directory that nobody can read any more.
 */
#include "mount/keeper/bind.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/mount_api.h"
#include "mount/keeper/inspect.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_MOUNT_TABLE (64 * MIB)
#define MOST_LAYERS 8

/* Asks nothing of the filesystem, which may be dead. */
static struct statx identify(int fd)
{
	struct statx info = { 0 };

	statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &info);
	return info;
}

/* `path` as if `root` were "/". */
static int open_within(int root, const char *path)
{
	int fd;

	/* EAGAIN: a rename or mount somewhere. The alarm bounds the retries. */
	while ((fd = file_resolve_dir(root, path, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS)) < 0 &&
	       errno == EAGAIN)
		continue;
	return fd;
}

/* What is mounted on top of `place`, or else `place` again: ".." of a root is that. */
static int open_top(int place)
{
	return open_within(place, "..");
}

/* Appends the line of the mount that `fd` is on, from the present namespace's table. */
static int find_mount(const struct binding *binding, int fd, struct buf *line)
{
	AUTO_FREE char *start = xasprintf("\n%" PRIu64 " ", (uint64_t)identify(fd).stx_mnt_id);
	AUTO_BUF struct buf table = { 0 };
	const char *found;

	buf_add_char(&table, '\n');
	if (file_read_at(binding->own_dir, "mountinfo", LONGEST_MOUNT_TABLE, &table, binding->err) <
	    0)
		return -1;
	found = strstr(table.data, start);
	if (!found)
		return err_set(binding->err, "it is not in the process's own mount namespace");
	buf_add(line, found + 1, strcspn(found + 1, "\n"));
	return 0;
}

static int check_propagation(const struct binding *binding, int place)
{
	AUTO_BUF struct buf line = { 0 };
	AUTO_FREE char *group = NULL;
	const char *shared, *end;

	if (find_mount(binding, place, &line) < 0)
		return -1;
	/* Spaces within the paths before these fields are escaped. */
	shared = strstr(buf_str(&line), " shared:");
	end = strstr(buf_str(&line), " - ");
	if (!shared || !end || shared > end)
		return 0;
	group = xmemdup(shared, strcspn(shared + 1, " ") + 2);
	if (strstr(buf_str(&binding->host_mounts), group))
		return err_set(binding->err, "a mount there would propagate to the host; make the "
					     "sandbox's mounts private or slaves");
	return 0;
}

static bool is_leasefs(const struct binding *binding, int fd)
{
	AUTO_BUF struct buf line = { 0 };

	return find_mount(binding, fd, &line) == 0 && strstr(buf_str(&line), " - fuse.leasefs ");
}

static bool is_task_mount(const struct binding *binding, int fd)
{
	return identify(fd).stx_attributes & STATX_ATTR_MOUNT_ROOT && is_leasefs(binding, fd);
}

/* Whether `fd` is the root of a mount whose task has ended, or whose daemon is gone. */
static bool is_remnant(const struct binding *binding, int fd)
{
	AUTO_CLOSE int listing = -1;

	if (!is_task_mount(binding, fd))
		return false;
	listing = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return listing < 0 &&
	       (errno == ENOTCONN || errno == ECONNABORTED || errno == ESTALE || errno == ENOENT);
}

static int detach(const struct binding *binding, int top)
{
	char path[32];

	snprintf(path, sizeof(path), "fd/%d", top);
	return fchdir(binding->own_dir) < 0 ? -1 : umount2(path, MNT_DETACH);
}

static bool is_source(const struct binding *binding, int fd)
{
	struct statx source = identify(binding->source), other = identify(fd);

	return binding->source >= 0 && source.stx_dev_major == other.stx_dev_major &&
	       source.stx_dev_minor == other.stx_dev_minor && source.stx_ino == other.stx_ino;
}

static int check_empty(const struct binding *binding, int place)
{
	int fd = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!dir)
		return err_sys(binding->err, "cannot list it");
	while ((entry = readdir(dir)) && (streq(entry->d_name, ".") || streq(entry->d_name, "..")))
		continue;
	closedir(dir);
	return entry ? err_set(binding->err, "it is not empty") : 0;
}

/* Without `detached`, it only checks. */
static int attach(const struct binding *binding, int detached, int place)
{
	if (check_propagation(binding, place) < 0)
		return -1;
	if (detached >= 0 && move_mount(detached, "", place, "",
					MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
		return err_sys(binding->err, "cannot mount on it");
	return 0;
}

static int bind_on_descriptor(const struct binding *binding)
{
	AUTO_FREE char *path = xasprintf("fd/%d", binding->mount->descriptor);
	AUTO_CLOSE int place = openat(binding->process_dir, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int top = -1;
	struct stat info;

	if (place < 0)
		return err_sys(binding->err, "cannot open it");
	/* From the sandbox's last notifier: a task that lingered, has ended or is just ending. */
	if (is_source(binding, place))
		return 0;
	if (is_remnant(binding, place) && detach(binding, place) == 0)
		return err_code(binding->err, EAGAIN, "an ended task was still mounted there");
	if (is_task_mount(binding, place))
		return err_code(binding->err, EAGAIN, "another task is still mounted there");
	if (fstat(place, &info) < 0 || (top = open_top(place)) < 0)
		return err_sys(binding->err, "cannot examine it");
	if (info.st_uid != binding->mount->process->uid)
		return err_set(binding->err, "it belongs to uid %u, and the caller is uid %u",
			       info.st_uid, binding->mount->process->uid);
	if (identify(top).stx_mnt_id != identify(place).stx_mnt_id) {
		if (is_source(binding, top))
			return 0;
		if (!is_remnant(binding, top) || detach(binding, top) < 0)
			return err_set(binding->err, "something else is mounted on it");
	} else if (check_empty(binding, place) < 0) {
		return -1;
	}
	return attach(binding, binding->source, place);
}

/* As the process's user if root cannot, which has no name in most user namespaces. */
static int make_dir(const struct binding *binding, int parent, const char *name)
{
	int result = mkdirat(parent, name, 0755);

	if (result == 0 || errno != EOVERFLOW)
		return result;
	setfsgid(binding->mount->process->gid);
	setfsuid(binding->mount->process->uid);
	result = mkdirat(parent, name, 0755);
	setfsuid(geteuid());
	setfsgid(getegid());
	return result;
}

static int open_or_make(const struct binding *binding, int root, const char *path)
{
	AUTO_FREE char *for_parent = xstrdup(path), *for_name = xstrdup(path);
	AUTO_CLOSE int parent = -1;
	int place = open_within(root, path);

	if (place >= 0 || errno != ENOENT || streq(path, "/"))
		return place;
	parent = open_or_make(binding, root, dirname(for_parent));
	if (parent < 0 || make_dir(binding, parent, basename(for_name)) < 0)
		return -1;
	return open_within(root, path);
}

static int bind_on_path(const struct binding *binding)
{
	AUTO_CLOSE int root =
		openat(binding->process_dir, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (int layers = 0; layers < MOST_LAYERS; layers++) {
		AUTO_CLOSE int place =
			root < 0 ? -1 : open_or_make(binding, root, binding->mount->path);

		if (place < 0)
			return err_sys(binding->err, "cannot open or create it");
		if (is_source(binding, place))
			return 0;
		if (!is_remnant(binding, place))
			return check_empty(binding, place) < 0
				       ? -1
				       : attach(binding, binding->source, place);
		/* One that a user namespace has locked in place is covered instead. */
		if (detach(binding, place) < 0)
			return attach(binding, binding->source, place);
	}
	return err_set(binding->err, "too many dead mounts are stacked on it");
}

/* The path leads through the worker's filesystem, which could put a link on it. */
static int open_source(const struct binding *binding)
{
	AUTO_CLOSE int fd = file_resolve_dir(AT_FDCWD, binding->mount->source, RESOLVE_NO_SYMLINKS);

	if (fd < 0)
		return err_sys(binding->err, "cannot bind the task's directory");
	if (!is_leasefs(binding, fd))
		return err_set(binding->err, "the task's directory is not on a leasefs");
	return fd_take(&fd);
}

static int clone_source(struct binding *binding)
{
	AUTO_CLOSE int directory = -1;
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
			    (binding->mount->executable ? 0 : MOUNT_ATTR_NOEXEC),
		.attr_clr = binding->mount->executable ? MOUNT_ATTR_NOEXEC : 0,
		.propagation = MS_PRIVATE,
	};

	if (!binding->mount->source)
		return 0;
	if ((directory = open_source(binding)) < 0)
		return -1;
	binding->source =
		open_tree(directory, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	if (binding->source < 0 ||
	    mount_setattr(binding->source, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0)
		return err_sys(binding->err, "cannot bind the task's directory");
	return 0;
}

static int open_namespace(const struct binding *binding)
{
	AUTO_CLOSE int namespace = openat(binding->process_dir, "ns/mnt", O_RDONLY | O_CLOEXEC);
	struct stat info;

	if (namespace < 0 || fstat(namespace, &info) < 0)
		return err_sys(binding->err, "cannot open the process's mount namespace");
	if (inspect_is_host(info.st_ino))
		return err_set(binding->err, "the process is in the host's mount namespace");
	return fd_take(&namespace);
}

/* Each link leads to the caller's own task directory, and nowhere else. */
static int attach_links(const struct binding *binding)
{
	const struct bind_wanted *mount = binding->mount;
	AUTO_CLOSE int root =
		openat(binding->process_dir, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int led_to = open_within(root, mount->links_lead_to);

	if (*mount->links_lead_to != '/' || led_to < 0 || !is_source(binding, led_to))
		return err_set(binding->err, "links can lead only to the task's own directory");
	for (size_t i = 0; i < mount->link_count; i++) {
		AUTO_CLOSE int place = bind_open_link_place(binding, i);

		if (place < 0 || attach(binding, binding->links[i], place) < 0)
			return err_wrap(binding->err, "%s", mount->links[i].name);
	}
	return 0;
}

int bind_mount(const struct bind_wanted *mount, struct err *err)
{
	/* The process exits after this, which releases all that it holds. */
	static struct binding binding;
	int namespace;

	signal(SIGALRM, SIG_DFL);
	alarm(BIND_LIMIT_S);
	binding = (struct binding){
		.mount = mount,
		.own_dir = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC),
		.process_dir = inspect_open_dir(mount->process, err),
		.source = -1,
		.err = err,
	};
	if (binding.process_dir < 0 ||
	    file_read_at(binding.own_dir, "mountinfo", LONGEST_MOUNT_TABLE, &binding.host_mounts,
			 err) < 0 ||
	    clone_source(&binding) < 0 || (namespace = open_namespace(&binding)) < 0 ||
	    bind_make_links(&binding) < 0)
		return -1;
	if (setns(namespace, CLONE_NEWNS) < 0)
		return err_sys(err, "cannot enter the process's mount namespace");
	if ((mount->path ? bind_on_path(&binding) : bind_on_descriptor(&binding)) < 0)
		return -1;
	return mount->link_count ? attach_links(&binding) : 0;
}
