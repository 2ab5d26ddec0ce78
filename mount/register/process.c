#include "mount/register/process.h"

#include "backend/base/file.h"
#include "backend/base/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_ID_MAP (16 * 1024UL)

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

static int ended(pid_t pid, struct err *err)
{
	return err_code(err, ESRCH, "there is no process %d", pid);
}

static bool has_ended(int pidfd)
{
	return poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, 0) > 0;
}

int sandbox_process_dir(const struct sandbox_process *process, struct err *err)
{
	AUTO_FREE char *path = xasprintf("/proc/%d", process->pid);
	AUTO_CLOSE int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* If it still runs now, the pid was its own during the open. */
	if (has_ended(process->pidfd))
		return ended(process->pid, err);
	return dir < 0 ? err_sys(err, "%s", path) : fd_take(&dir);
}

/* Takes `pidfd`. */
static int describe(pid_t pid, int pidfd, struct sandbox_process *process, struct err *err)
{
	struct sandbox_process found = { .pid = pid, .pidfd = pidfd };
	AUTO_CLOSE int held = pidfd, dir = sandbox_process_dir(&found, err);
	struct stat owner, mounts;
	struct procfs_entry entry;

	if (dir < 0)
		return -1;
	if (fstat(dir, &owner) < 0 || fstatat(dir, "ns/mnt", &mounts, 0) < 0 ||
	    !procfs_read(pid, &entry))
		return has_ended(pidfd) ? ended(pid, err)
					: err_sys(err, "cannot inspect process %d", pid);
	if (has_ended(pidfd))
		return ended(pid, err);
	*process = (struct sandbox_process){ pid,          entry.started, owner.st_uid,
					     owner.st_gid, mounts.st_ino, fd_take(&held) };
	return 0;
}

int sandbox_process_open(pid_t pid, struct sandbox_process *process, struct err *err)
{
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

	/* The last two say that the pid is now a thread's. */
	if (pidfd < 0 && (errno == ESRCH || errno == EINVAL || errno == ENOENT))
		return ended(pid, err);
	if (pidfd < 0)
		return err_sys(err, "cannot inspect process %d", pid);
	return describe(pid, pidfd, process, err);
}

int sandbox_process_of_peer(int socket, struct sandbox_process *process, struct err *err)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);
	int pidfd, result;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0)
		return err_sys(err, "cannot identify the caller");
	if (peer.pid == 0)
		return err_code(err, EPERM, "the caller is outside the daemon's pid namespace");
	len = sizeof(pidfd);
	if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &len) == 0)
		result = describe(peer.pid, pidfd, process, err);
	else if (errno == ENOPROTOOPT)
		result = sandbox_process_open(peer.pid, process, err);
	else
		result = err_sys(err, "cannot identify the caller");
	process->uid = peer.uid;
	process->gid = peer.gid;
	return result;
}

bool sandbox_process_same(const struct sandbox_process *a, const struct sandbox_process *b)
{
	return a->pid == b->pid && a->started == b->started;
}

char *sandbox_process_id_map(const struct sandbox_process *process, const char *name)
{
	struct stat ours, theirs;
	struct buf map = { 0 };
	struct err ignored;
	AUTO_CLOSE int dir = sandbox_process_dir(process, &ignored);

	if (stat("/proc/self/ns/user", &ours) < 0 ||
	    (fstatat(dir, "ns/user", &theirs, 0) == 0 && theirs.st_ino == ours.st_ino))
		return NULL;
	/* One that cannot be read is empty, and maps nothing. */
	buf_add_char(&map, '\n');
	file_read_at(dir, name, LONGEST_ID_MAP, &map, &ignored);
	return buf_take(&map);
}

bool sandbox_process_on_host(const struct sandbox_process *process)
{
	static const char *const hosts[] = { "/proc/self/ns/mnt", "/proc/1/ns/mnt" };
	struct stat info;

	for (size_t i = 0; i < ARRAY_LEN(hosts); i++)
		if (stat(hosts[i], &info) == 0 && info.st_ino == process->mount_namespace)
			return true;
	return false;
}
