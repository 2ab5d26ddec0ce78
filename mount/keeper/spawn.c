/* The keeper's children. */
#include "backend/base/arena.h"
#include "backend/base/file.h"
#include "backend/base/log.h"
#include "fs/fuse/publish.h"
#include "mount/ipc/wire.h"
#include "mount/keeper/keeper.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* For a worker to load its state and get ready. */
#define START_LIMIT (120 * SECOND)
#define TRIAL_LIMIT (20 * SECOND)

/* Returns as fork() does, with this side's end of a new socket in `*end`. */
static pid_t fork_with_socket(const char *name, int flags, int *end)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0, ends) < 0)
		ends[0] = ends[1] = -1;
	pid = ends[0] < 0 ? -1 : fork();
	if (pid < 0)
		log_error("cannot start %s: %s", name, strerror(errno));
	if (pid == 0)
		prctl(PR_SET_NAME, name);
	*end = pid < 0 ? -1 : fd_take(&ends[pid == 0]);
	fd_close(&ends[0]);
	fd_close(&ends[1]);
	return pid;
}

void spawn_worker(struct keeper *keeper, int binary)
{
	pid_t pid = fork_with_socket(WORKER_NAME, SOCK_NONBLOCK, &keeper->holdings[HOLD_CHANNEL]);

	if (pid == 0 && binary >= 0) {
		upgrade_exec(keeper, binary, "worker");
		_exit(EXIT_FAILURE);
	}
	if (pid == 0) {
		close_all_but(keeper->holdings, HOLDINGS);
		worker_main(&keeper->launch, keeper->holdings);
	}
	keeper->worker = pid < 0 ? 0 : pid;
	keeper->ready = keeper->killed = keeper->stopped = false;
	keeper->failure = (struct err){ 0 };
	keeper->started_at = clock_awake();
	keeper->kill_at = keeper->started_at + (binary < 0 ? START_LIMIT : TRIAL_LIMIT);
	keeper->start_at = keeper->started_at + SECOND;
}

/* Never waited for: inside rename() it cannot die until a worker answers. */
void spawn_kill_publisher(struct keeper *keeper)
{
	if (keeper->publisher)
		kill(keeper->publisher, SIGKILL);
	keeper->publisher = 0;
}

void spawn_publisher(struct keeper *keeper)
{
	struct message message = { .type = MESSAGE_PUBLISHER };
	struct wire_fds fds = { .count = 1 };

	spawn_kill_publisher(keeper);
	message.pid = fork_with_socket("leasefs-publish", 0, &fds.at[0]);
	if (message.pid == 0) {
		const int keep[] = { fds.at[0], keeper->holdings[HOLD_WRITABLE] };

		close_all_but(keep, ARRAY_LEN(keep));
		arena_detach();
		publisher_serve(keep[0], keep[1]);
		_exit(EXIT_SUCCESS);
	}
	keeper->publisher_started_at = clock_awake();
	keeper->publisher_at = message.pid < 0 ? clock_awake() + SECOND : NEVER;
	if (message.pid < 0)
		return;
	keeper->publisher = message.pid;
	wire_send(keeper->holdings[HOLD_CHANNEL], &message, offsetof(struct message, text), &fds);
	wire_close_fds(&fds);
}
