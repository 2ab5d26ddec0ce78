#include "mount/keeper/keeper.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/rlimits.h"
#include "backend/base/signals.h"
#include "mount/ipc/instance.h"
#include "mount/keeper/mountpoint.h"
#include "mount/keeper/requests.h"
#include "mount/keeper/spawn.h"
#include "mount/keeper/systemd.h"
#include "mount/keeper/upgrade.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a worker may stay stopped by a signal. */
#define STOPPED_LIMIT (3 * SECOND)
/* A death this soon after a start counts towards a crash loop. */
#define STEADY_AFTER (10 * SECOND)
#define LONGEST_BACKOFF (5 * SECOND)
#define FIRST_START_ATTEMPTS 4

struct keeper keeper_new(const struct keeper_programs *programs, char **argv)
{
	struct keeper keeper = {
		.programs = programs,
		.argv = argv,
		.starter = -1,
		.signals = -1,
		.mount_table = -1,
		.kill_at = NEVER,
		.wake_at = NEVER,
		.upgrade_client = -1,
	};

	for (size_t i = 0; i < KEPT_COUNT; i++)
		keeper.fds[i] = -1;
	return keeper;
}

void keeper_clean_up(const struct launch *launch)
{
	mountpoint_unmount(launch->mountpoint);
	if (launch->remove_mountpoint)
		rmdir(launch->mountpoint);
	instance_remove(launch->state_dir, launch->instance);
}

static msec_t backoff(unsigned failures)
{
	return failures < 3 ? 0
			    : msec_min((msec_t)50 << (failures < 16 ? failures - 3 : 13),
				       LONGEST_BACKOFF);
}

/* As a worker tells its keeper. An empty `failure` means that the mount answers. */
static void tell_starter(struct keeper *keeper, const char *failure)
{
	struct keeper_request report = { *failure ? KEEPER_FAILED : KEEPER_READY, 0, "" };

	snprintf(report.text, sizeof(report.text), "%s", failure);
	if (keeper->starter >= 0)
		file_write_all(keeper->starter, &report,
			       offsetof(struct keeper_request, text) + strlen(report.text));
	else if (*failure)
		log_error("%s", failure);
	fd_close(&keeper->starter);
}

static void let_mount_go(const struct keeper *keeper)
{
	const struct launch *launch = &keeper->launch;

	if (launch->stores_descriptors && !keeper->unmounting) {
		instance_remove(launch->state_dir, launch->instance);
		return;
	}
	keeper_clean_up(launch);
	if (launch->stores_descriptors)
		systemd_drop_stored();
}

static _Noreturn void finish(struct keeper *keeper, const char *failure)
{
	bool on_trial = keeper_is_on_trial(keeper);

	if (!on_trial)
		let_mount_go(keeper);
	/* In this order: whoever waits for the lock or the lifeline finds the mount gone. */
	for (size_t i = 0; i < KEPT_COUNT; i++)
		fd_close(&keeper->fds[i]);
	if (failure)
		tell_starter(keeper, failure);
	if (on_trial && keeper->unmounting)
		exit(WORKER_EXIT_UNMOUNT);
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
	if (!keeper->stopping && !keeper_is_on_trial(keeper))
		systemd_notify("STOPPING=1");
	keeper->stopping = true;
	keeper_stop_worker(keeper);
}

static void on_ready(struct keeper *keeper)
{
	if (!keeper->was_ready && !keeper->launch.is_run && !keeper->tried_by)
		systemd_notify("READY=1");
	tell_starter(keeper, "");
	fd_close(&keeper->fds[KEPT_CONFIG]);
	keeper->was_ready = true;
	keeper->deaths.count = 0;
	if (!keeper->stopping)
		keeper->kill_at = NEVER;
}

static void kill_worker(struct keeper *keeper, const char *why)
{
	err_set(&keeper->failure, "%s", why);
	if (keeper->worker)
		kill(keeper->worker, SIGKILL);
	keeper->killed = true;
	keeper->kill_at = clock_awake() + 2 * SECOND;
}

/* Returns false when there is no more to read. */
static bool receive_request(struct keeper *keeper)
{
	struct request_in_hand request = { 0 };
	ssize_t got = wire_receive(keeper->fds[KEPT_CHANNEL], &request.message,
				   sizeof(request.message) - 1, &request.fds);
	bool was_ready = keeper->ready;

	if (got > 0 && requests_serve(keeper, &request) < 0 && !keeper->killed)
		kill_worker(keeper, "the worker made a request that the keeper does not know");
	wire_close_fds(&request.fds);
	/* A template can make a file's name of a secret. */
	explicit_bzero(&request.message, sizeof(request.message));
	if (got == 0)
		fd_close(&keeper->fds[KEPT_CHANNEL]);
	if (keeper->ready && !was_ready && !keeper->killed)
		on_ready(keeper);
	return got > 0;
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
	struct deaths *deaths = &keeper->deaths;
	bool young = clock_awake() < keeper->started_at + STEADY_AFTER;
	char text[CLOCK_TEXT_SIZE];
	msec_t pause;

	deaths->count++;
	deaths->faults_in_a_row = fault ? (young ? deaths->faults_in_a_row : 0) + 1 : 0;
	deaths->last_hung = fault && keeper->killed;
	keeper->failures = young && (fault || !keeper->ready) ? keeper->failures + 1 : 0;
	pause = backoff(keeper->failures);
	keeper->start_at = clock_awake() + pause;
	log_warn("%s; starting another%s%s", keeper->failure.text, pause ? " in " : "",
		 pause ? clock_format_duration(pause, text) : "");
}

static void on_worker_gone(struct keeper *keeper, int status)
{
	bool refused;

	keeper->worker = 0;
	shutdown(keeper->fds[KEPT_CHANNEL], SHUT_RD);
	while (keeper->fds[KEPT_CHANNEL] >= 0 && receive_request(keeper))
		continue;
	fd_close(&keeper->fds[KEPT_CHANNEL]);
	requests_end_children(keeper, KEEPER_REQUESTS);
	refused = keeper->failure.text[0] && !keeper->killed;
	keeper->kill_at = NEVER;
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
		if (pid != keeper->worker)
			requests_child_changed(keeper, pid, status);
		else if (!WIFSTOPPED(status) && !WIFCONTINUED(status))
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
	/* A `run` ends after its command, though a supervisor may signal all at once. */
	if (signal.ssi_signo == SIGCHLD || keeper->launch.is_run)
		return;
	if (signal.ssi_signo != SIGHUP)
		begin_stop(keeper);
	else if (keeper->worker)
		kill(keeper->worker, SIGHUP);
}

static void on_watchdog(struct keeper *keeper)
{
	msec_t now = clock_awake(),
	       busy_since = keeper->worker && keeper->heartbeat ? keeper->heartbeat->busy_since : 0;
	uint64_t expirations;

	if (read(keeper->fds[KEPT_WATCHDOG], &expirations, sizeof(expirations)) < 0 || !busy_since)
		return;
	if (busy_since > now - HANG_LIMIT && busy_since <= now + HANG_LIMIT)
		launch_set_watchdog(keeper->fds[KEPT_WATCHDOG], busy_since + HANG_LIMIT - now);
	else
		keeper->kill_at = now;
}

static msec_t kill_deadline(const struct keeper *keeper)
{
	if (!keeper->worker)
		return NEVER;
	return keeper->stopped && !keeper->killed
		       ? msec_min(keeper->kill_at, keeper->stopped_at + STOPPED_LIMIT)
		       : keeper->kill_at;
}

static msec_t start_deadline(const struct keeper *keeper)
{
	return keeper->worker || keeper->stopping || keeper->upgrade_client >= 0 ? NEVER
										 : keeper->start_at;
}

void keeper_turn(struct keeper *keeper)
{
	msec_t next =
		msec_min(msec_min(kill_deadline(keeper), start_deadline(keeper)), keeper->wake_at);
	struct pollfd events[] = {
		{ keeper->fds[KEPT_CHANNEL], POLLIN, 0 },
		{ keeper->signals, POLLIN, 0 },
		{ keeper->fds[KEPT_WATCHDOG], POLLIN, 0 },
		{ keeper->mount_table, POLLPRI, 0 },
	};

	poll(events, ARRAY_LEN(events), next < NEVER ? (int)msec_max(next - clock_awake(), 0) : -1);
	if (events[0].revents)
		receive_request(keeper);
	if (events[1].revents)
		receive_signal(keeper);
	if (events[2].revents)
		on_watchdog(keeper);
	/* The publisher's copy keeps the filesystem alive, so the kernel reports no umount. */
	if (events[3].revents && !keeper->unmounting &&
	    !mountpoint_is_ours(keeper->launch.mountpoint)) {
		keeper->unmounting = true;
		begin_stop(keeper);
	}
	/* A worker that waits on its own mount cannot be reaped until a successor answers it. */
	if (kill_deadline(keeper) <= clock_awake() && keeper->killed)
		on_worker_gone(keeper, SIGKILL);
	else if (kill_deadline(keeper) <= clock_awake())
		kill_worker(keeper, "the worker hung");
	if (start_deadline(keeper) <= clock_awake())
		spawn_worker(keeper);
}

void keeper_begin(struct keeper *keeper)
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
	if (keeper->fds[KEPT_WATCHDOG] < 0)
		keeper->fds[KEPT_WATCHDOG] =
			timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (keeper->signals < 0 || keeper->fds[KEPT_WATCHDOG] < 0)
		finish(keeper, "cannot receive signals, or create a timer");
	if (!keeper->launch.is_run && !keeper->tried_by)
		keeper->mount_table = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
	if (!keeper->account.uid)
		keeper->account = confine_choose_account(keeper->launch.state_dir);
	/* Resetting SIGCHLD discarded any that came during an upgrade. */
	reap(keeper);
}

void keeper_main(struct keeper *keeper)
{
	malloc_trim(0);
	while (keeper->worker || !keeper->stopping) {
		keeper_turn(keeper);
		if (keeper->upgrade_client >= 0)
			upgrade_run(keeper);
	}
	finish(keeper, keeper->was_ready ? NULL : "stopped before the mount answered");
}
