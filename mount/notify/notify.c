/* Drives the state machine, and takes the signals that are sent to the notifier. */
#include "mount/notify/notify.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/signals.h"
#include "mount/notify/job_thread.h"
#include "mount/notify/notifier.h"
#include "mount/notify/placing.h"
#include "mount/notify/service_manager.h"
#include "mount/notify/terminal.h"

#include <signal.h>
#include <unistd.h>

static void step(void);

static void on_timer(struct timer *timer UNUSED)
{
	step();
}

static void step(void)
{
	static void (*const steps[])(void) = {
		[PHASE_WAITING] = step_waiting,
		[PHASE_RUNNING] = step_running,
		[PHASE_STOPPING] = step_stopping,
		[PHASE_RESTARTING] = step_restarting,
	};
	struct report report;

	notifier.wake_at = NEVER;
	for (enum phase last = PHASE_DONE;
	     notifier.phase != last && notifier.phase != PHASE_DONE;) {
		last = notifier.phase;
		notifier.wake_at = NEVER;
		steps[last]();
	}
	timer_set(&notifier.timer, notifier.wake_at, on_timer);
	service_manager_step();
	if (notifier.phase != PHASE_DONE)
		validation_step();
	reporting_compose(&report);
	dirwatch_report(&notifier.dir, &report);
}

static void on_dir(struct dirwatch *dir UNUSED)
{
	step();
}

static bool asks_to_end(int signal)
{
	struct sigaction action;

	/* What the notifier was started to ignore, as under nohup, the task ignores too. */
	return (signal == SIGTERM || signal == SIGINT || signal == SIGQUIT || signal == SIGHUP) &&
	       sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

static void pass_to(const struct child *child, const struct signalfd_siginfo *info)
{
	int signal = (int)info->ssi_signo;
	bool typed = terminal_sent(info);

	if ((pid_t)info->ssi_pid == child->guard)
		return;
	if (notifier.target.role == GUARD_TASK_OFF_TERMINAL && (typed || signal == SIGCONT))
		child_signal_group(child, signal);
	/* A key that was pressed as the command was being started may have missed it. */
	else if (!typed || (signal == SIGINT && !child->started))
		child_signal(child, signal);
}

static void pass_on(const struct signalfd_siginfo *info)
{
	int signal = (int)info->ssi_signo;
	bool typed = terminal_sent(info);

	if (!typed && turn_holds_back(signal))
		return;
	/*
	 * A restart must not revive a task that was told to end. Yet many live through a Ctrl-C,
	 * SIGQUIT or SIGHUP, and still need their restarts.
	 */
	if (asks_to_end(signal) && (signal == SIGTERM || (signal == SIGINT && !typed) ||
				    (notifier.phase == PHASE_STOPPING && signal != SIGHUP)))
		notifier.ending = true;
	notifier.trial.signalled |= asks_to_end(signal);
	pass_to(notifier.target.child, info);
	pass_to(notifier.target.other, info);
}

static void take_signal(const struct signalfd_siginfo *info)
{
	int signal = (int)info->ssi_signo;

	/* From a log line of the notifier's own. */
	if (signal == SIGPIPE && (pid_t)info->ssi_pid == getpid())
		return;
	if (signal == SIGINT && asks_to_end(signal) && notifier.command->argv &&
	    (!target_alive(&notifier.target) ||
	     (terminal_sent(info) && notifier.phase != PHASE_RUNNING)))
		notifier.interrupted = true;
	if (signal == SIGCHLD)
		children_reap();
	else if (notifier.command->argv && target_alive(&notifier.target))
		pass_on(info);
	else if (signal == SIGTSTP)
		terminal_suspend(signal);
	else if (!asks_to_end(signal) || notifier.phase == PHASE_DONE)
		return;
	else if (notifier.command->argv)
		notifier_finish(128 + signal);
	else if (notifier.phase == PHASE_WAITING)
		notifier_finish(EXIT_SUCCESS);
	else
		notifier.ending = true;
}

static void on_signals(struct io *io, uint32_t events UNUSED)
{
	struct signalfd_siginfo info;

	while (read(io->fd, &info, sizeof(info)) == sizeof(info))
		take_signal(&info);
	step();
}

static int watch_signals(struct err *err)
{
	sigset_t all = signals_but_faults();
	int fd;

	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_SETMASK, &all, NULL);
	fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		return err_sys(err, "cannot watch for signals");
	loop_watch(&notifier.signals, fd, EPOLLIN, on_signals);
	return 0;
}

/* Or the daemon would take a task that was stopped while it started for one that failed. */
static void await_last_report(void)
{
	msec_t until = timer_now() + SHORTEST_LOOK_MS;

	while (notifier.dir.id && !notifier.dir.heard && notifier.dir.look && timer_now() < until) {
		timer_set(&notifier.timer, until, on_timer);
		loop_turn();
	}
}

static void clean_up(void)
{
	delivery_close(&notifier.delivery);
	validation_close();
	trial_end(true);
	overlap_close();
	target_close(&notifier.target);
	timer_cancel(&notifier.timer);
	loop_unwatch(&notifier.signals);
	fd_close(&notifier.signals.fd);
	pinned_set(&notifier.environment, NULL);
	pinned_set(&notifier.acted, NULL);
	pinned_set(&notifier.told, NULL);
	pinned_set(&notifier.restarting, NULL);
	pinned_set(&notifier.turn.asked, NULL);
	placing_close();
	pinned_set(&notifier.shared, NULL);
	dirwatch_close(&notifier.dir);
	notifier_forget(&notifier.restart);
	notifier_forget(&notifier.telling);
	json_decref(notifier.listen);
	json_decref(notifier.known);
	json_decref(notifier.leases);
}

int notify_run_command(const struct notify_command *command)
{
	struct report report;
	struct err err;

	notifier = (struct notifier){
		.command = command,
		.step = step,
		.exit_code = -1,
		.ready_generation = INT64_MAX,
		.known = json_object(),
	};
	if (loop_init(&err) < 0 || job_thread_init(&err) < 0 || watch_signals(&err) < 0 ||
	    target_open(&notifier.target, command, step, &err) < 0) {
		log_error("%s", err.text);
		return NOTIFY_EXIT_FAILURE;
	}
	notifier_enter(PHASE_WAITING);
	delivery_open(&notifier.delivery, &notifier.target);
	reporting_compose(&report);
	dirwatch_open(&notifier.dir, command->dir, command->calls ? *command->calls : -1, &report,
		      on_dir);
	if (command->prepare)
		command->prepare();
	step();
	while (notifier.phase != PHASE_DONE || placing_is_under_way())
		loop_turn();
	await_last_report();
	clean_up();
	return notifier.exit_code;
}

int notify_exit(int code)
{
	siginfo_t late = { 0 };
	sigset_t interrupt;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigtimedwait(&interrupt, &late, &(struct timespec){ 0 });
	if (notifier.interrupted || late.si_code == SI_KERNEL ||
	    (code == 128 + SIGINT && notifier.target.child &&
	     notifier.target.child->killed_by == SIGINT)) {
		raise(SIGINT);
		sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
	}
	return code;
}
