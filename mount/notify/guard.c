#include "mount/notify/guard.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_AGAIN_MS 50

struct guard {
	enum guard_role role;
	int socket;
	int executing; /* a pipe that closes once the program has been executed, or has failed to be
			*/
	pid_t notifier, program;
	pid_t program_in_proc;
	bool reaped, stopped, killing;
};

void guard_send(int socket, enum guard_word word, int value)
{
	struct guard_message message = { word, value };

	send(socket, &message, sizeof(message), MSG_NOSIGNAL);
}

static _Noreturn void execute(enum guard_role role, const struct program *program, pid_t guard,
			      int executing)
{
	pid_t in_proc = procfs_self();

	if (role == GUARD_TASK || role == GUARD_TASK_OFF_TERMINAL)
		setpgid(0, 0);
	if (role == GUARD_SCRIPT || role == GUARD_CHECK) {
		setsid();
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	}
	file_write_all(executing, &in_proc, sizeof(in_proc));
	program_drop_rights(program);
	/* For when notifier and guard are killed together. A change of user would clear it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != guard)
		_exit(NOTIFY_EXIT_FAILURE);
	program_execute(program, executing);
}

static void keep_only(int first, int second)
{
	int last = first > second ? first : second;

	closefrom(last + 1);
	for (int fd = 0; fd < last; fd++)
		if (fd != first && fd != second)
			close(fd);
}

/* It does not wait for the execution, which may be of a file on a mount that hangs. */
static void start_program(struct guard *guard, const struct program *program)
{
	pid_t self = getpid();
	int executing[2];

	/* A terminal lets only its own session type into it. */
	if (guard->role == GUARD_TASK_OFF_TERMINAL)
		setsid();
	if (pipe2(executing, O_CLOEXEC) < 0 || (guard->program = fork()) < 0) {
		log_error("cannot start %s: %s", program->argv[0], strerror(errno));
		guard_send(guard->socket, GUARD_EXITED, W_EXITCODE(NOTIFY_EXIT_FAILURE, 0));
		guard_send(guard->socket, GUARD_DONE, 0);
		_exit(EXIT_FAILURE);
	}
	if (guard->program == 0)
		execute(guard->role, program, self, executing[1]);
	/*
	 * Out of reach of signals to the notifier's group. On a terminal it leaves the session too,
	 * or it would keep that group from counting as orphaned, and so change what Ctrl-Z does.
	 */
	if (guard->role == GUARD_TASK_ON_TERMINAL)
		setsid();
	else
		setpgid(0, 0);
	/* Above all the pins: a copy here would keep an old lease renewed. */
	keep_only(guard->socket, executing[0]);
	guard->executing = executing[0];
	(void)!read(guard->executing, &guard->program_in_proc, sizeof(guard->program_in_proc));
}

static void signal_tree(const struct guard *guard, int signal)
{
	size_t count;
	AUTO_FREE struct procfs_entry *tree = procfs_descendants(NULL, &count);
	/* A signal to the group misses no fork. Without /proc it is all that can be done. */
	bool grouped = guard->role != GUARD_TASK_ON_TERMINAL && (!guard->reaped || !count) &&
		       kill(-guard->program, signal) == 0;

	if (!count && !grouped && !guard->reaped)
		kill(guard->program, signal);
	for (size_t i = 0; i < count; i++) {
		if (!grouped || tree[i].group != guard->program_in_proc)
			procfs_signal(&tree[i], signal);
		if (tree[i].state == 'T')
			procfs_signal(&tree[i], SIGCONT);
	}
}

static void report_program(struct guard *guard, int status)
{
	bool was_stopped = guard->stopped;

	guard->stopped = WIFSTOPPED(status);
	guard->reaped = WIFEXITED(status) || WIFSIGNALED(status);
	if (guard->stopped || was_stopped)
		guard_send(guard->socket, GUARD_STOPPED, guard->stopped ? WSTOPSIG(status) : 0);
	/* The notifier stopped itself along with the program. */
	if (was_stopped && !guard->stopped && getppid() == guard->notifier)
		kill(guard->notifier, SIGCONT);
}

/* Returns whether there is anything left to guard. */
static bool reap(struct guard *guard)
{
	bool is_job =
		guard->role == GUARD_TASK_ON_TERMINAL || guard->role == GUARD_TASK_OFF_TERMINAL;
	bool was_reaped = guard->reaped;
	int status, last = 0;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG | (is_job ? WUNTRACED | WCONTINUED : 0))) > 0)
		if (pid == guard->program && !guard->reaped)
			report_program(guard, last = status);
	if (guard->reaped && !was_reaped) {
		if (pid == 0)
			guard_send(guard->socket, GUARD_OUTLIVED, 0);
		guard_send(guard->socket, GUARD_EXITED, last);
		guard->killing |= guard->role == GUARD_CHECK;
	}
	return pid == 0 && (guard->role != GUARD_SCRIPT || !guard->reaped || guard->killing);
}

static void obey(struct guard *guard)
{
	struct guard_message order;

	if (recv(guard->socket, &order, sizeof(order), 0) != sizeof(order)) {
		fd_close(&guard->socket);
		guard->killing = true;
	} else if (order.word != GUARD_SIGNAL_TREE) {
		if (!guard->reaped)
			kill(order.word == GUARD_SIGNAL_GROUP ? -guard->program : guard->program,
			     order.value);
	} else if (order.value == SIGKILL) {
		guard->killing = true;
	} else {
		signal_tree(guard, order.value);
	}
}

_Noreturn void guard_main(int socket, enum guard_role role, const struct program *program)
{
	struct guard guard = { .role = role, .socket = socket, .notifier = getppid() };
	struct signalfd_siginfo info;
	sigset_t children;
	int exits;

	prctl(PR_SET_NAME, "leasefs-guard");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	start_program(&guard, program);
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	exits = signalfd(-1, &children, SFD_NONBLOCK);
	while (reap(&guard)) {
		struct pollfd events[] = { { guard.socket, POLLIN, 0 },
					   { guard.executing, 0, 0 },
					   { exits, POLLIN, 0 } };

		if (guard.killing)
			signal_tree(&guard, SIGKILL);
		poll(events, ARRAY_LEN(events), guard.killing || exits < 0 ? KILL_AGAIN_MS : -1);
		if (events[0].revents)
			obey(&guard);
		if (events[1].revents) {
			fd_close(&guard.executing);
			guard_send(guard.socket, GUARD_STARTED, guard.program_in_proc);
		}
		while (read(exits, &info, sizeof(info)) > 0)
			continue;
	}
	guard_send(guard.socket, GUARD_DONE, 0);
	_exit(EXIT_SUCCESS);
}
