#include "mount/notify/target.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/signals.h"
#include "mount/notify/pidfile.h"
#include "mount/notify/service_manager.h"
#include "mount/notify/terminal.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HOLD_BACK_MS (10 * SECOND)
/* A signal that stays blocked is read through a signalfd; one blocked for a moment is not. */
#define BLOCKED_POLLS 5

static void on_child(struct child *child)
{
	struct target *target = container_of(child, struct slot, child)->target;
	int stopped_by = child->stopped_by;

	child->stopped_by = 0;
	if (!child->alive && target->role == GUARD_TASK_ON_TERMINAL)
		terminal_reclaim();
	else if (stopped_by)
		terminal_suspend(stopped_by);
	target->changed();
}

static void forget_foreign(struct target *target)
{
	loop_unwatch(&target->foreign_exit);
	fd_close(&target->foreign_exit.fd);
	target->foreign.pid = 0;
}

static void on_foreign_exit(struct io *io, uint32_t events UNUSED)
{
	struct target *target = container_of(io, struct target, foreign_exit);

	forget_foreign(target);
	target->changed();
}

/* It takes `pidfd`. */
static void follow(struct target *target, pid_t pid, int pidfd)
{
	if (procfs_self() != getpid() || !procfs_read(pid, &target->foreign))
		target->foreign = (struct procfs_entry){ .pid = pid };
	loop_watch(&target->foreign_exit, pidfd, EPOLLIN, on_foreign_exit);
}

int target_find(struct target *target, struct err *err)
{
	pid_t pid;
	int pidfd;

	if (!target->command->pidfile)
		return 0;
	forget_foreign(target);
	pidfd = pidfile_open(target->command->pidfile, &pid, err);
	if (pidfd < 0)
		return -1;
	follow(target, pid, pidfd);
	return 0;
}

static enum guard_role choose_role(const struct notify_command *command)
{
	if (!terminal_open())
		return GUARD_TASK;
	return command->switch_user && command->uid != geteuid() ? GUARD_TASK_OFF_TERMINAL
								 : GUARD_TASK_ON_TERMINAL;
}

int target_open(struct target *target, const struct notify_command *command, void (*changed)(void),
		struct err *err)
{
	int pidfd;

	*target = (struct target){
		.command = command,
		.changed = changed,
		.child = &target->slots[0].child,
		.other = &target->slots[1].child,
		.slots = { { { .changed = on_child }, target },
			   { { .changed = on_child }, target } },
		.foreign_exit.fd = -1,
	};
	if (command->argv && !command->exec) {
		target->role = choose_role(command);
		children_adopt();
	}
	if (!command->exec && !command->keep_pid)
		service_manager_open();
	if (!command->pid)
		return 0;
	pidfd = (int)syscall(SYS_pidfd_open, command->pid, 0);
	if (pidfd < 0)
		return err_sys(err, "process %d", command->pid);
	follow(target, command->pid, pidfd);
	return 0;
}

void target_close(struct target *target)
{
	forget_foreign(target);
	if (target->command->argv && !target->command->exec)
		children_kill_all();
}

bool target_is_foreign(const struct target *target)
{
	return target->command->pid || target->command->pidfile;
}

bool target_alive(const struct target *target)
{
	return target->child->alive || target->other->alive || target->foreign.pid;
}

bool target_can_take(struct target *target, int signal)
{
	msec_t started_at = target->child->started_at;
	pid_t pid = target->child->pid_in_proc;
	enum disposition disposition;

	if (!target->command->argv) {
		if (!target->foreign.pid)
			return true;
		pid = target->foreign.pid;
		started_at = procfs_started_at(&target->foreign);
	}
	if (signal == SIGKILL || signal == SIGSTOP || timer_now() >= started_at + HOLD_BACK_MS)
		return true;
	disposition = procfs_disposition(pid, signal);
	target->blocked_polls = disposition == DISPOSITION_BLOCKED ? target->blocked_polls + 1 : 0;
	return disposition == DISPOSITION_CAUGHT || target->blocked_polls >= BLOCKED_POLLS;
}

int target_signal(struct target *target, int signal, struct err *err)
{
	if (target->command->argv)
		child_signal(target->child, signal);
	else if (!target->foreign.pid)
		return err_set(err, "process %d has ended", target->command->pid);
	else if (syscall(SYS_pidfd_send_signal, target->foreign_exit.fd, signal, NULL, 0) < 0)
		return err_sys(err, "process %d", target->foreign.pid);
	return 0;
}

void target_stop(struct target *target, int signal)
{
	struct err err;

	child_signal_tree(target->child, signal);
	child_signal_tree(target->other, signal);
	if (target_is_foreign(target) &&
	    (target_find(target, &err) < 0 || target_signal(target, signal, &err) < 0))
		log_warn("cannot send SIG%s: %s", signal_name(signal), err.text);
}
