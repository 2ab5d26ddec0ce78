#include "mount/keeper/keeper.h"

#include "backend/base/arena.h"
#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/rlimits.h"
#include "backend/base/signals.h"
#include "mount/ipc/instance.h"
#include "mount/ipc/wire.h"
#include "mount/keeper/mountpoint.h"
#include "mount/keeper/systemd.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a worker may stay stopped by a signal. */
#define STOPPED_LIMIT (3 * SECOND)
/* A death this soon after a start counts towards a crash loop. */
#define STEADY_AFTER (10 * SECOND)
#define LONGEST_BACKOFF (5 * SECOND)
#define FIRST_START_ATTEMPTS 4

struct keeper keeper_new(void)
{
	struct keeper keeper = {
		.argv = upgrade_arguments(),
		.starter = -1,
		.signals = -1,
		.mount_table = -1,
		.kill_at = NEVER,
		.publisher_at = NEVER,
		.upgrade_client = -1,
	};

	for (size_t i = 0; i < HOLDINGS; i++)
		keeper.holdings[i] = -1;
	return keeper;
}

static msec_t backoff(unsigned failures)
{
	return failures < 3 ? 0
			    : msec_min((msec_t)50 << (failures < 16 ? failures - 3 : 13),
				       LONGEST_BACKOFF);
}

/* An empty report means that the mount answers. */
static void tell_starter(struct keeper *keeper, const char *report)
{
	if (keeper->starter >= 0)
		file_write_all(keeper->starter, report, strlen(report) + 1);
	else if (*report)
		log_error("%s", report);
	fd_close(&keeper->starter);
}

static _Noreturn void finish(struct keeper *keeper, const char *failure)
{
	const struct launch *launch = &keeper->launch;

	spawn_kill_publisher(keeper);
	if (launch->stores_descriptors && !keeper->unmounting) {
		instance_remove(launch->state_dir, launch->instance);
	} else {
		launch_clean_up(launch);
		if (launch->stores_descriptors)
			systemd_drop_stored();
	}
	/* In this order: whoever waits for the lock or the lifeline finds the mount gone. */
	for (size_t i = 0; i < HOLDINGS; i++)
		fd_close(&keeper->holdings[i]);
	if (failure)
		tell_starter(keeper, failure);
	exit(failure ? EXIT_FAILURE : EXIT_SUCCESS);
}

void keeper_stop_worker(struct keeper *keeper)
{
	if (!keeper->worker)
		return;
	kill(keeper->worker, SIGTERM);
	keeper->kill_at =
		msec_min(keeper->kill_at, clock_awake() + STOP_PATIENCE + FLUSH_PATIENCE + SECOND);
}

static void begin_stop(struct keeper *keeper)
{
	if (!keeper->stopping)
		systemd_notify("STOPPING=1");
	keeper->stopping = true;
	keeper_stop_worker(keeper);
}

static void on_ready(struct keeper *keeper)
{
	if (!keeper->was_ready && !keeper->launch.is_run)
		systemd_notify("READY=1");
	tell_starter(keeper, "");
	keeper->ready = keeper->was_ready = true;
	if (!keeper->stopping)
		keeper->kill_at = NEVER;
}

static void on_need_publisher(struct keeper *keeper)
{
	bool died_young = keeper->publisher_started_at > keeper->started_at &&
			  clock_awake() < keeper->publisher_started_at + SECOND / 10;

	keeper->publisher_failures = died_young ? keeper->publisher_failures + 1 : 0;
	keeper->publisher_at = clock_awake() + backoff(keeper->publisher_failures);
}

/* Returns false when there is no more to read. */
static bool receive_message(struct keeper *keeper)
{
	struct message message = { 0 };
	struct wire_fds fds = { 0 };
	ssize_t got =
		wire_receive(keeper->holdings[HOLD_CHANNEL], &message, sizeof(message) - 1, &fds);

	if (got == 0)
		fd_close(&keeper->holdings[HOLD_CHANNEL]);
	if (got <= 0)
		return false;
	if (message.type == MESSAGE_READY)
		on_ready(keeper);
	if (message.type == MESSAGE_FAILED)
		err_set(&keeper->failure, "%s", message.text);
	if (message.type == MESSAGE_NEED_PUBLISHER)
		on_need_publisher(keeper);
	if (message.type == MESSAGE_SANDBOX_SOCKET)
		keeper_place_notifier(keeper, message.text);
	if (message.type == MESSAGE_UPGRADE && fds.count && keeper->upgrade_client < 0)
		keeper->upgrade_client = fds.at[--fds.count];
	wire_close_fds(&fds);
	return true;
}

static bool is_fault(int status)
{
	int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	if (!number)
		return WEXITSTATUS(status) != EXIT_SUCCESS &&
		       WEXITSTATUS(status) != WORKER_EXIT_UNMOUNT;
	return signal_is_crash(number);
}

static void describe_death(struct keeper *keeper, int status)
{
	AUTO_BUF struct buf limits = { 0 };

	if (keeper->failure.text[0])
		return;
	/* Which is how it ends for want of memory. */
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT)
		rlimits_mention(&limits);
	if (WIFSIGNALED(status))
		err_set(&keeper->failure, "the worker died of SIG%s%s%s",
			signal_name(WTERMSIG(status)), WCOREDUMP(status) ? " (core dumped)" : "",
			buf_str(&limits));
	else
		err_set(&keeper->failure, "the worker exited with status %d", WEXITSTATUS(status));
}

static void plan_successor(struct keeper *keeper, bool fault)
{
	struct board *board = board_get();
	bool young = clock_awake() < keeper->started_at + STEADY_AFTER;
	char text[CLOCK_TEXT_SIZE];
	msec_t pause;

	board->restarts++;
	board->last_was_fault = fault;
	if (fault && keeper->killed)
		memcpy(board->failed_with, board->in_hand, BOARD_NAME_SIZE);
	board->faults_in_a_row = fault ? (young ? board->faults_in_a_row : 0) + 1 : 0;
	keeper->failures = young && (fault || !keeper->ready) ? keeper->failures + 1 : 0;
	pause = backoff(keeper->failures);
	keeper->start_at = clock_awake() + pause;
	log_warn("%s; starting another%s%s", keeper->failure.text, pause ? " in " : "",
		 pause ? clock_format_duration(pause, text) : "");
}

static void on_worker_gone(struct keeper *keeper, int status)
{
	bool refused;

	while (keeper->holdings[HOLD_CHANNEL] >= 0 && receive_message(keeper))
		continue;
	fd_close(&keeper->holdings[HOLD_CHANNEL]);
	refused = keeper->failure.text[0] && !keeper->killed;
	keeper->worker = 0;
	keeper->kill_at = keeper->publisher_at = NEVER;
	board_get()->busy_since = 0;
	describe_death(keeper, status);
	if (WIFEXITED(status) && WEXITSTATUS(status) == WORKER_EXIT_UNMOUNT)
		keeper->stopping = keeper->unmounting = true;
	if (keeper->stopping || keeper->upgrade_client >= 0)
		return;
	if (!keeper->was_ready && (refused || keeper->failures + 1 >= FIRST_START_ATTEMPTS))
		finish(keeper, keeper->failure.text);
	plan_successor(keeper, keeper->killed ? !keeper->stopped : is_fault(status));
}

static void reap(struct keeper *keeper)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
		if (pid == keeper->publisher && WIFSTOPPED(status))
			kill(pid, SIGKILL);
		else if (pid == keeper->publisher && !WIFCONTINUED(status))
			keeper->publisher = 0;
		if (pid != keeper->worker)
			continue;
		if (!WIFSTOPPED(status) && !WIFCONTINUED(status))
			on_worker_gone(keeper, status);
		else if ((keeper->stopped = WIFSTOPPED(status)))
			keeper->stopped_at = clock_awake();
	}
}

static void receive_signal(struct keeper *keeper)
{
	struct signalfd_siginfo signal;

	if (read(keeper->signals, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGCHLD)
		reap(keeper);
	/* A `run` ends after its command does, though a supervisor may signal every process at
	 * once. */
	if (signal.ssi_signo == SIGCHLD || keeper->launch.is_run)
		return;
	if (signal.ssi_signo != SIGHUP)
		begin_stop(keeper);
	else if (keeper->worker)
		kill(keeper->worker, SIGHUP);
}

static void on_watchdog(struct keeper *keeper)
{
	msec_t busy_since = board_get()->busy_since, left = busy_since + HANG_LIMIT - clock_awake();
	uint64_t expirations;

	if (read(keeper->holdings[HOLD_WATCHDOG], &expirations, sizeof(expirations)) < 0 ||
	    !busy_since)
		return;
	if (left > 0)
		board_set_watchdog(keeper->holdings[HOLD_WATCHDOG], left);
	else
		keeper->kill_at = clock_awake();
}

static msec_t kill_deadline(const struct keeper *keeper)
{
	if (!keeper->worker)
		return NEVER;
	return keeper->stopped && !keeper->killed
		       ? msec_min(keeper->kill_at, keeper->stopped_at + STOPPED_LIMIT)
		       : keeper->kill_at;
}

/* A worker that waits on its own mount cannot be reaped until a successor answers it. */
static void kill_hung_worker(struct keeper *keeper)
{
	if (keeper->killed) {
		on_worker_gone(keeper, SIGKILL);
		return;
	}
	err_set(&keeper->failure, "the worker hung");
	kill(keeper->worker, SIGKILL);
	keeper->killed = true;
	keeper->kill_at = clock_awake() + 2 * SECOND;
}

static msec_t start_deadline(const struct keeper *keeper)
{
	return keeper->worker || keeper->stopping || keeper->upgrade_client >= 0 ? NEVER
										 : keeper->start_at;
}

void keeper_turn(struct keeper *keeper)
{
	msec_t next = msec_min(msec_min(kill_deadline(keeper), start_deadline(keeper)),
			       keeper->publisher_at);
	struct pollfd events[] = {
		{ keeper->holdings[HOLD_CHANNEL], POLLIN, 0 },
		{ keeper->signals, POLLIN, 0 },
		{ keeper->holdings[HOLD_WATCHDOG], POLLIN, 0 },
		{ keeper->mount_table, POLLPRI, 0 },
	};

	poll(events, ARRAY_LEN(events), next < NEVER ? (int)msec_max(next - clock_awake(), 0) : -1);
	if (events[0].revents)
		receive_message(keeper);
	if (events[1].revents)
		receive_signal(keeper);
	if (events[2].revents)
		on_watchdog(keeper);
	/* The publisher's copy keeps the filesystem alive, so the kernel does not report umount(8).
	 */
	if (events[3].revents && !keeper->unmounting &&
	    !mountpoint_is_ours(keeper->launch.mountpoint)) {
		keeper->unmounting = true;
		begin_stop(keeper);
	}
	if (kill_deadline(keeper) <= clock_awake())
		kill_hung_worker(keeper);
	if (keeper->publisher_at <= clock_awake())
		spawn_publisher(keeper);
	if (start_deadline(keeper) <= clock_awake())
		spawn_worker(keeper, -1);
}

static void listen_for_events(struct keeper *keeper)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	keeper->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (keeper->signals < 0)
		finish(keeper, "cannot receive signals");
	if (!keeper->launch.is_run)
		keeper->mount_table = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
}

void keeper_main(struct keeper *keeper)
{
	listen_for_events(keeper);
	/* Resetting SIGCHLD discarded any that came during an upgrade. */
	reap(keeper);
	board_get();
	malloc_trim(0);
	arena_release_pages();
	while (keeper->worker || !keeper->stopping) {
		keeper_turn(keeper);
		if (keeper->upgrade_client >= 0)
			upgrade_run(keeper);
	}
	finish(keeper, keeper->was_ready ? NULL : "stopped before the mount answered");
}
