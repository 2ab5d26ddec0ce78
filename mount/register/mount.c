#include "mount/register/mount.h"

#include "backend/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT_MS (5 * SECOND)
/* One child closes this many descriptors, or those of this long. */
#define ASIDE_MOST 128
#define ASIDE_MS SECOND

struct answer {
	int result;
	struct err err;
};

/* The child must hold no /dev/fuse: it may wait on the mount, and would keep a dead one alive. */
static pid_t fork_keeping(int *fds, size_t count)
{
	pid_t parent = getpid(), child = fork();

	if (child != 0)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	close_all_but(fds, count);
	return 0;
}

struct corpse {
	struct io io;
	pid_t pid;
	LIST_ENTRY(corpse) link;
};

static LIST_HEAD(, corpse) corpses;

static void on_death(struct io *io, uint32_t events UNUSED)
{
	struct corpse *corpse = container_of(io, struct corpse, io);

	waitpid(corpse->pid, NULL, WNOHANG);
	loop_unwatch(io);
	close(io->fd);
	LIST_REMOVE(corpse, link);
	free(corpse);
}

/* Even its exit can take long, if it was the last in a namespace. */
static void reap_later(pid_t child)
{
	int pidfd = (int)syscall(SYS_pidfd_open, child, 0);
	struct corpse *corpse;

	if (pidfd < 0)
		return;
	corpse = NEW(struct corpse);
	corpse->pid = child;
	LIST_INSERT_HEAD(&corpses, corpse, link);
	loop_watch(&corpse->io, pidfd, EPOLLIN, on_death);
}

static void on_timeout(struct timer *timer)
{
	struct sandbox_mount *mount = container_of(timer, struct sandbox_mount, timer);

	kill(mount->child, SIGKILL);
	err_code(&mount->err, ETIMEDOUT, "the mount point did not answer within %d s",
		 (int)(TIMEOUT_MS / SECOND));
}

static void on_answer(struct io *io, uint32_t events UNUSED)
{
	struct sandbox_mount *mount = container_of(io, struct sandbox_mount, io);
	struct answer answer;
	ssize_t got = read(io->fd, &answer, sizeof(answer));

	if (got == sizeof(answer)) {
		mount->succeeded = answer.result == 0;
		mount->err = answer.err;
	}
	if (got != 0)
		return;
	timer_cancel(&mount->timer);
	loop_unwatch(io);
	fd_close(&io->fd);
	reap_later(mount->child);
	mount->done(mount, mount->succeeded ? NULL : &mount->err);
}

int sandbox_mount_start(struct sandbox_mount *mount, struct err *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return err_sys(err, "cannot make a pipe");
	mount->child = fork_keeping((int[]){ ends[1], mount->process->pidfd }, 2);
	if (mount->child == 0) {
		struct answer answer = { 0 };

		answer.result = bind_mount(mount, &answer.err);
		file_write_all(ends[1], &answer, sizeof(answer));
		_exit(EXIT_SUCCESS);
	}
	fd_close(&ends[1]);
	if (mount->child < 0) {
		fd_close(&ends[0]);
		return err_sys(err, "cannot start a process");
	}
	mount->succeeded = false;
	err_set(&mount->err, "the process that was to mount it died");
	loop_watch(&mount->io, ends[0], EPOLLIN, on_answer);
	timer_set(&mount->timer, timer_now() + TIMEOUT_MS, on_timeout);
	return 0;
}

static struct {
	int fds[ASIDE_MOST];
	size_t count;
	struct timer timer;
} aside;

/* A socket does not linger when its last holder exits. */
static void close_in_child(struct timer *timer)
{
	int kept[ASIDE_MOST + 1], closed[2] = { -1, -1 };
	pid_t child = -1;
	char nothing;

	timer_cancel(timer);
	if (pipe2(closed, O_CLOEXEC) == 0) {
		memcpy(kept, aside.fds, sizeof(aside.fds));
		kept[aside.count] = closed[0];
		child = fork_keeping(kept, aside.count + 1);
	}
	if (child == 0)
		_exit(read(closed[0], &nothing, 1) != 0);
	while (aside.count)
		close(aside.fds[--aside.count]);
	fd_close(&closed[0]);
	fd_close(&closed[1]);
	if (child > 0)
		reap_later(child);
}

void sandbox_close_aside(int fd)
{
	aside.fds[aside.count++] = fd;
	if (aside.count == ASIDE_MOST)
		close_in_child(&aside.timer);
	else if (!timer_pending(&aside.timer))
		timer_set(&aside.timer, timer_now() + ASIDE_MS, close_in_child);
}
