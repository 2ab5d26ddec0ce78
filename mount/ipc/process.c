#include "mount/ipc/process.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

static int ended(pid_t pid, struct err *err)
{
	return err_code(err, ESRCH, "there is no process %d", pid);
}

int sandbox_process_check(const struct sandbox_process *process, struct err *err)
{
	return poll(&(struct pollfd){ process->pidfd, POLLIN, 0 }, 1, 0) > 0
		       ? ended(process->pid, err)
		       : 0;
}

int sandbox_process_pin(pid_t pid, struct sandbox_process *process, struct err *err)
{
	process->pid = pid;
	process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (process->pidfd >= 0)
		return 0;
	/* The last two say that the pid is now a thread's. */
	if (errno == ESRCH || errno == EINVAL || errno == ENOENT)
		return ended(pid, err);
	return err_sys(err, "cannot inspect process %d", pid);
}

int sandbox_process_pin_peer(int socket, struct sandbox_process *process, struct err *err)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0)
		return err_sys(err, "cannot identify the caller");
	*process = (struct sandbox_process){
		.pid = peer.pid, .pidfd = -1, .uid = peer.uid, .gid = peer.gid
	};
	if (peer.pid == 0)
		return err_code(err, EPERM, "the caller is outside the daemon's pid namespace");
	len = sizeof(process->pidfd);
	if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &process->pidfd, &len) == 0)
		return 0;
	return errno == ENOPROTOOPT ? sandbox_process_pin(peer.pid, process, err)
				    : err_sys(err, "cannot identify the caller");
}

bool sandbox_process_same(const struct sandbox_process *a, const struct sandbox_process *b)
{
	return a->pid == b->pid && a->started == b->started;
}
