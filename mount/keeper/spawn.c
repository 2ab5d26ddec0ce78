#include "mount/keeper/spawn.h"

#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "mount/keeper/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* For a worker to load its state and get ready. */
#define START_LIMIT (120 * SECOND)
#define TRIAL_LIMIT (20 * SECOND)
#define RENDERER_VARIABLE "LEASEFS_RENDERER"

/* Returns as fork() does, with this side's end of a new KEPT_CHANNEL. */
static pid_t fork_with_channel(struct keeper *keeper, msec_t limit)
{
	int ends[2] = { -1, -1 };
	pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0
			    ? -1
			    : fork();

	if (pid < 0)
		log_error("cannot start " WORKER_NAME ": %s", strerror(errno));
	else
		keeper->fds[KEPT_CHANNEL] = fd_take(&ends[pid == 0]);
	fd_close(&ends[0]);
	fd_close(&ends[1]);
	keeper->worker = pid < 0 ? 0 : pid;
	keeper->ready = keeper->killed = keeper->stopped = false;
	keeper->failure = (struct err){ 0 };
	keeper->started_at = clock_awake();
	keeper->kill_at = keeper->started_at + limit;
	keeper->start_at = keeper->started_at + SECOND;
	return pid;
}

static _Noreturn void become_worker(struct keeper *keeper, pid_t keeper_pid, bool on_trial)
{
	struct keeper_request failure = { .type = KEEPER_FAILED };
	struct worker_start start = {
		.launch = &keeper->launch,
		.heartbeat = keeper->heartbeat,
		.deaths = keeper->deaths,
		.keeper = keeper_pid,
		.owner = geteuid(),
		.owner_group = getegid(),
	};
	struct err err;

	prctl(PR_SET_NAME, WORKER_NAME);
	fd_close(&keeper->fds[KEPT_FILES]);
	close_all_but(keeper->fds, KEPT_COUNT);
	memcpy(start.fds, keeper->fds, sizeof(start.fds));
	if (keeper->programs->prepare_worker(&start, &err) == 0 &&
	    confine_worker(&keeper->account, &start, &err) == 0) {
		/* The old keeper would start another on the same arena. */
		if (on_trial && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != keeper_pid))
			_exit(EXIT_FAILURE);
		keeper->programs->worker(&start);
	}
	memcpy(failure.text, err.text, sizeof(err.text));
	wire_send(start.fds[KEPT_CHANNEL], &failure, sizeof(failure) - 1, NULL);
	_exit(EXIT_FAILURE);
}

/* Each worker has its own, and no other child has any. */
static void drop_heartbeat(struct keeper *keeper)
{
	if (keeper->heartbeat)
		munmap(keeper->heartbeat, sizeof(*keeper->heartbeat));
	keeper->heartbeat = NULL;
}

void spawn_worker(struct keeper *keeper)
{
	bool on_trial = keeper_is_on_trial(keeper);
	pid_t self = getpid();

	drop_heartbeat(keeper);
	keeper->heartbeat = mmap(NULL, sizeof(*keeper->heartbeat), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (keeper->heartbeat == MAP_FAILED) {
		keeper->heartbeat = NULL;
		keeper->start_at = clock_awake() + SECOND;
		return;
	}
	if (fork_with_channel(keeper, START_LIMIT) == 0)
		become_worker(keeper, self, on_trial);
	madvise(keeper->heartbeat, sizeof(*keeper->heartbeat), MADV_DONTFORK);
}

void spawn_trial(struct keeper *keeper, int binary)
{
	drop_heartbeat(keeper);
	if (fork_with_channel(keeper, TRIAL_LIMIT) == 0) {
		handover_exec(keeper, binary, ROLE_TRIAL);
		_exit(EXIT_FAILURE);
	}
}

static void announce(int socket)
{
	const struct keeper_reply reply = { .number = getpid() };

	wire_send(socket, &reply, offsetof(struct keeper_reply, text), NULL);
}

/* The environment may hold a token. */
int spawn_become_publisher(const struct keeper *keeper, int socket, struct err *err)
{
	const int keep[] = { socket, keeper->fds[KEPT_WRITABLE] };

	prctl(PR_SET_NAME, "leasefs-publish");
	close_all_but(keep, ARRAY_LEN(keep));
	for (char **variable = environ; *variable; variable++)
		explicit_bzero(*variable, strlen(*variable));
	harden_wipe_stack();
	if (confine_publisher(&keeper->account, keep[1], keeper->launch.no_mount, err) < 0)
		return -1;
	announce(socket);
	keeper->programs->publisher(keep[0], keep[1]);
	_exit(EXIT_SUCCESS);
}

static bool is_for_renderer(const char *variable)
{
	static const char *const starts[] = { "TZ=", "TZDIR=", "LD_LIBRARY_PATH=", "ASAN_OPTIONS=",
					      "UBSAN_OPTIONS=" };

	for (size_t i = 0; i < ARRAY_LEN(starts); i++)
		if (str_after(variable, starts[i]))
			return true;
	return false;
}

/* This program afresh, so that a renderer has none of the keeper's memory, nor its layout. */
int spawn_become_renderer(const struct keeper *keeper, int socket, struct err *err)
{
	static char name[] = "leasefs-render", *argv[] = { name, NULL };
	char **environment = NULL;
	size_t count = 0;

	for (char **variable = environ; *variable; variable++)
		if (is_for_renderer(*variable))
			*PUSH(environment, count) = *variable;
	*PUSH(environment, count) = xasprintf(RENDERER_VARIABLE "=%d %u %u", socket,
					      keeper->account.uid, keeper->account.gid);
	*PUSH(environment, count) = NULL;
	close_all_but(&socket, 1);
	fcntl(socket, F_SETFD, 0);
	execve("/proc/self/exe", argv, environment);
	return err_sys(err, "cannot start %s", name);
}

void spawn_resume_renderer(void (*serve)(int socket))
{
	char *rest = getenv(RENDERER_VARIABLE);
	struct account account = { 0 };
	struct err err;
	int socket;

	if (!rest)
		return;
	socket = (int)strtol(rest, &rest, 10);
	account.uid = (uid_t)strtoul(rest, &rest, 10);
	account.gid = (gid_t)strtoul(rest, &rest, 10);
	if (confine_renderer(&account, &err) == 0) {
		announce(socket);
		serve(socket);
	}
	log_error("%s", err.text);
	_exit(EXIT_FAILURE);
}
