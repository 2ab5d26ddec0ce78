#include "backend/base/private_dir.h"

#include "backend/base/file.h"
#include "backend/base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* By descriptors, so that no link that appears meanwhile leads out of the tree. */
static int remove_tree(int parent, const char *name)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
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

/* It is nobody's child and in no terminal's reach. A byte says that the work is already done. */
static _Noreturn void become_sweeper(const char *path, int lifeline)
{
	sigset_t all;
	pid_t sweeper;
	char done;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	sweeper = fork();
	if (sweeper != 0)
		_exit(sweeper < 0);
	dup2(lifeline, STDIN_FILENO);
	close_range(STDOUT_FILENO, ~0U, 0);
	if (chdir("/") == 0 && read(STDIN_FILENO, &done, 1) == 0)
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

int private_dir_make(struct private_dir *dir, struct err *err)
{
	const char *place = choose_place();
	AUTO_FREE char *path = xasprintf("%s/leasefs.XXXXXX", place);
	int ends[2], status = 0;
	pid_t child;

	if (!mkdtemp(path))
		return err_sys(err, "cannot make a private directory in %s", place);
	*dir = (struct private_dir){ .path = xstrdup(path), .lifeline = -1 };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
		dir->lifeline = ends[0];
		child = fork();
		if (child == 0)
			become_sweeper(path, ends[1]);
		fd_close(&ends[1]);
		if (child > 0)
			waitpid(child, &status, 0);
		if (child > 0 && status == 0)
			return 0;
	}
	private_dir_remove(dir);
	return err_set(err, "cannot start the process that removes %s", path);
}

void private_dir_remove(struct private_dir *dir)
{
	if (!dir->path)
		return;
	if (remove_tree(AT_FDCWD, dir->path) < 0 && errno != ENOENT)
		log_warn("cannot remove %s: %s", dir->path, strerror(errno));
	send(dir->lifeline, "", 1, MSG_NOSIGNAL);
	fd_close(&dir->lifeline);
	free(dir->path);
	dir->path = NULL;
}
