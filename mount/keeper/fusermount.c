#include "mount/keeper/fusermount.h"

#include "mount/ipc/wire.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define HELPER "fusermount3"

/* The helper answers on one socket: with a descriptor, or with its complaint. */
static int run_helper(const char *const *argv, struct wire_fds *fds, struct err *err)
{
	static char channel[] = "_FUSE_COMMFD=1", *environment[] = { channel, NULL };
	AUTO_BUF struct buf complaint = { 0 };
	posix_spawn_file_actions_t actions;
	int ends[2], error;
	ssize_t got;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(err, HELPER);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	error = posix_spawnp(&pid, HELPER, &actions, NULL, (char *const *)argv, environment);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	while (!error && (got = wire_receive(ends[0], buf_reserve(&complaint, 256), 256, fds)) > 0)
		buf_commit(&complaint, (size_t)got);
	close(ends[0]);
	if (error)
		return err_set(err, HELPER ": %s", strerror(error));
	waitpid(pid, NULL, 0);
	if (fds->count)
		return 0;
	return err_set(err, "%.*s", (int)strcspn(buf_str(&complaint), "\n"), buf_str(&complaint));
}

/* No default_permissions: nobody else gets in, and without it the owner's writes get EROFS. */
int fusermount_mount(const char *path, struct err *err)
{
	const char *argv[] = { HELPER, "-o", "nosuid,nodev,fsname=leasefs,subtype=leasefs",
			       "--",   path, NULL };
	struct wire_fds fds = { 0 };

	return run_helper(argv, &fds, err) < 0 ? -1 : fds.at[0];
}

void fusermount_unmount(const char *path)
{
	const char *argv[] = { HELPER, "-u", "-z", "--", path, NULL };
	struct wire_fds fds = { 0 };
	struct err err;

	run_helper(argv, &fds, &err);
}
