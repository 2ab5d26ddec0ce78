#include "mount/notify/keep_pid.h"

#include "backend/base/file.h"
#include "mount/notify/program.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

static int to_parent = -1;

static _Noreturn void become_command(const struct notify_command *command, pid_t notifier,
				     int from_notifier)
{
	AUTO_BUF struct buf variables = { 0 };
	struct program program = program_command(command, &variables);
	struct err ignored;
	int status = 0;

	/* An empty name ends them, so that a notifier that fails or dies starts nothing. */
	if (file_read_fd(from_notifier, "", SIZE_MAX / 2, &variables, &ignored) == 0 &&
	    variables.len && !variables.data[variables.len - 1] &&
	    (variables.len == 1 || !variables.data[variables.len - 2]))
		program_execute(&program);
	waitpid(notifier, &status, 0);
	exit(WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : NOTIFY_EXIT_FAILURE);
}

int keep_pid_split(struct notify_command *command, struct err *err)
{
	pid_t parent = getpid(), child;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0 || (child = fork()) < 0)
		return err_sys(err, "cannot start a process");
	close(ends[child != 0]);
	if (child)
		become_command(command, child, ends[0]);
	/* What is typed is for the command alone. */
	setsid();
	to_parent = ends[1];
	command->pid = parent;
	command->kept_argv = command->argv;
	command->argv = NULL;
	return 0;
}

void keep_pid_release(const struct buf *variables)
{
	file_write_all(to_parent, buf_str(variables), variables->len + 1);
	fd_close(&to_parent);
}
