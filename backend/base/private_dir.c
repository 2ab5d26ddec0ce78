#include "backend/base/private_dir.h"

#include "backend/base/file.h"
#include "backend/base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PREFIX "leasefs-private."

/* By descriptors, so that no link that appears meanwhile leads out of the tree. */
static int remove_tree(int parent, const char *name)
{
	int fd = file_open_dir(parent, name);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (!listing) {
		fd_close(&fd);
		return unlinkat(parent, name, 0);
	}
	fchmod(fd, 0700);
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			remove_tree(fd, entry->d_name);
	closedir(listing);
	return unlinkat(parent, name, AT_REMOVEDIR);
}

/* False also if it is another user's, or has been removed. */
static bool lock(int fd, int how)
{
	struct stat info;

	return fstat(fd, &info) == 0 && info.st_uid == geteuid() && flock(fd, how) == 0 &&
	       fstat(fd, &info) == 0 && info.st_nlink;
}

static void remove_abandoned(const char *place)
{
	DIR *listing = opendir(place);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		AUTO_FREE char *path = xasprintf("%s/%s", place, entry->d_name);
		AUTO_CLOSE int fd =
			str_after(entry->d_name, PREFIX) ? file_open_dir(AT_FDCWD, path) : -1;

		if (fd >= 0 && lock(fd, LOCK_EX | LOCK_NB))
			remove_tree(AT_FDCWD, path);
	}
	closedir(listing);
}

/* It is nobody's child and in no terminal's reach. */
static _Noreturn void become_sweeper(const char *path)
{
	sigset_t all;
	pid_t sweeper;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	sweeper = fork();
	if (sweeper != 0)
		_exit(sweeper < 0);
	close_range(0, ~0U, 0);
	if (chdir("/") == 0 && lock(file_open_dir(AT_FDCWD, path), LOCK_EX))
		remove_tree(AT_FDCWD, path);
	_exit(0);
}

static const char *choose_place(void)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	struct stat info;

	/* su and sudo can leave another user's. */
	if (runtime && *runtime == '/' && stat(runtime, &info) == 0 && info.st_uid == geteuid())
		return runtime;
	return "/dev/shm";
}

/* Until it is locked, another process may take it for abandoned. */
static int make_held(struct private_dir *dir, const char *place, struct err *err)
{
	for (int tries = 0; tries < 8; tries++) {
		AUTO_FREE char *path = xasprintf("%s/" PREFIX "XXXXXX", place);
		AUTO_CLOSE int fd = -1;

		if (!mkdtemp(path))
			break;
		fd = file_open_dir(AT_FDCWD, path);
		if (fd >= 0 && lock(fd, LOCK_EX)) {
			*dir = (struct private_dir){ xstrdup(path), fd_take(&fd) };
			return 0;
		}
		rmdir(path);
	}
	return err_sys(
		err,
		"cannot make a private directory in %s (XDG_RUNTIME_DIR can name another place)",
		place);
}

int private_dir_make(struct private_dir *dir, struct err *err)
{
	const char *place = choose_place();
	int status = 0;
	pid_t child;

	remove_abandoned(place);
	if (make_held(dir, place, err) < 0)
		return -1;
	child = fork();
	if (child == 0)
		become_sweeper(dir->path);
	if (child > 0)
		waitpid(child, &status, 0);
	if (child > 0 && status == 0)
		return 0;
	err_set(err, "cannot start the process that removes %s", dir->path);
	private_dir_remove(dir);
	return -1;
}

void private_dir_remove(struct private_dir *dir)
{
	if (!dir->path)
		return;
	if (remove_tree(AT_FDCWD, dir->path) < 0 && errno != ENOENT)
		log_warn("cannot remove %s: %s", dir->path, strerror(errno));
	fd_close(&dir->fd);
	free(dir->path);
	dir->path = NULL;
}
