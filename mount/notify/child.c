#include "mount/notify/child.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/procfs.h"
#include "mount/notify/job_thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_PATIENCE_MS (5 * SECOND)
#define KILL_AGAIN_US 5000

static struct procfs_entry *earlier;
static size_t earlier_count;
static pid_t own_session;

static void take_report(struct child *child, const struct guard_message *report)
{
	if (report->word == GUARD_STARTED) {
		child->started = true;
		child->started_at = timer_now();
		child->pid_in_proc = report->value;
	} else if (report->word == GUARD_STOPPED) {
		child->stopped_by = report->value;
	} else if (report->word == GUARD_OUTLIVED) {
		child->outlived = true;
	} else if (report->word == GUARD_EXITED) {
		child->exited = true;
		child->killed_by = WIFSIGNALED(report->value) ? WTERMSIG(report->value) : 0;
		child->code =
			child->killed_by ? 128 + child->killed_by : WEXITSTATUS(report->value);
	} else if (report->word == GUARD_DONE) {
		child->alive = false;
	}
}

static void on_report(struct io *io, uint32_t events UNUSED)
{
	struct child *child = container_of(io, struct child, io);
	struct guard_message report;
	ssize_t got;

	/* A guard that left with an order unread causes ECONNRESET, ahead of its last reports. */
	while ((got = recv(io->fd, &report, sizeof(report), MSG_DONTWAIT)) > 0 ||
	       (got < 0 && errno == ECONNRESET))
		if (got == sizeof(report))
			take_report(child, &report);
	if (child->alive && got == 0) {
		log_error("the guard process %d was killed; killing what it guarded", child->guard);
		children_kill_all();
		child->code = child->exited ? child->code : NOTIFY_EXIT_FAILURE;
		child->killed_by = child->exited ? child->killed_by : SIGKILL;
		child->exited = true;
		child->alive = false;
	}
	if (!child->alive) {
		loop_unwatch(io);
		fd_close(&io->fd);
	}
	child->changed(child);
}

int child_start(struct child *child, enum guard_role role, const struct program *program,
		struct err *err)
{
	int ends[2];
	pid_t guard;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(err, "cannot start %s", program->argv[0]);
	job_thread_settle();
	guard = fork();
	if (guard == 0)
		guard_main(ends[1], role, program);
	fd_close(&ends[1]);
	if (guard < 0) {
		fd_close(&ends[0]);
		return err_sys(err, "cannot start %s", program->argv[0]);
	}
	*child = (struct child){ .changed = child->changed, .alive = true, .guard = guard };
	loop_watch(&child->io, ends[0], EPOLLIN, on_report);
	return 0;
}

void child_signal(const struct child *child, int signal)
{
	if (child->alive)
		guard_send(child->io.fd, GUARD_SIGNAL_PROGRAM, signal);
}

void child_signal_group(const struct child *child, int signal)
{
	if (child->alive)
		guard_send(child->io.fd, GUARD_SIGNAL_GROUP, signal);
}

void child_signal_tree(const struct child *child, int signal)
{
	if (child->alive)
		guard_send(child->io.fd, GUARD_SIGNAL_TREE, signal);
}

static bool has_children(void)
{
	siginfo_t info;

	return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void children_adopt(void)
{
	struct procfs_entry self;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (!has_children() || !procfs_read(procfs_self(), &self))
		return;
	own_session = self.session;
	earlier = procfs_descendants(NULL, &earlier_count);
}

/* An earlier child's orphans come to this process too, and are told by their session. */
static bool is_earlier(const struct procfs_entry *entry)
{
	for (size_t i = 0; i < earlier_count; i++)
		if ((entry->pid == earlier[i].pid && entry->started == earlier[i].started) ||
		    (entry->session == earlier[i].session && entry->session != own_session))
			return true;
	return false;
}

void children_reap(void)
{
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
}

void children_kill_all(void)
{
	for (msec_t until = clock_now() + KILL_PATIENCE_MS;; usleep(KILL_AGAIN_US)) {
		AUTO_FREE struct procfs_entry *left = NULL;
		size_t count = 0;

		children_reap();
		if (has_children())
			left = procfs_descendants(is_earlier, &count);
		if (count == 0)
			return;
		if (clock_now() >= until) {
			log_warn("process %d outlasts SIGKILL", left[0].pid);
			return;
		}
		for (size_t i = 0; i < count; i++)
			procfs_signal(&left[i], SIGKILL);
	}
}
