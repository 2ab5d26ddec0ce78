#include "mount/notify/keep_pid.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/notify/listeners.h"
#include "mount/notify/program.h"
#include "mount/notify/service_manager.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int to_parent = -1;

/* `message` is the `listen` as JSON, and then the variables. */
static _Noreturn void execute(const struct notify_command *command, struct buf *message)
{
	struct program program = program_command(command, message);
	size_t len = strlen(message->data);
	struct err err;

	if (listeners_hold(json_parse(message->data, len, &err), false, &err) < 0) {
		log_error("%s", err.text);
		exit(NOTIFY_EXIT_FAILURE);
	}
	buf_consume(message, len + 1);
	program_execute(&program, -1);
}

static _Noreturn void become_command(const struct notify_command *command, pid_t notifier,
				     int from_notifier)
{
	AUTO_BUF struct buf message = { 0 };
	struct err ignored;
	int status = 0;

	/* An empty string ends it, so that a notifier that fails or dies starts nothing. */
	if (file_read_fd(from_notifier, "", SIZE_MAX / 2, &message, &ignored) == 0 &&
	    message.len > 2 && !message.data[message.len - 1] && !message.data[message.len - 2])
		execute(command, &message);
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

void keep_pid_release(const struct pinned *pinned)
{
	AUTO_BUF struct buf message = { 0 };

	json_write(&message, json_object_get(pinned->manifest, "listen"));
	buf_add_char(&message, '\0');
	buf_add(&message, buf_str(&pinned->variables), pinned->variables.len);
	service_manager_variables(getpid(), &message);
	file_write_all(to_parent, message.data, message.len + 1);
	fd_close(&to_parent);
}
