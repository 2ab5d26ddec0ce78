#include "backend/base/process.h"

#include "backend/base/file.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pid_t (*delegate)(pid_t thread, char program[PATH_MAX]);

/* Signal 0 sends nothing, and costs far less than /proc/PID/status. */
static bool is_thread_of(pid_t process, pid_t thread)
{
	return process > 0 && (tgkill(process, thread, 0) == 0 || errno == EPERM);
}

pid_t process_of(pid_t thread)
{
	static pid_t recent[64];
	pid_t *guess = &recent[(size_t)thread % ARRAY_LEN(recent)];
	AUTO_BUF struct buf status = { 0 };
	AUTO_FREE char *path = NULL;
	const char *field;
	struct err err;

	if (thread <= 0 || is_thread_of(thread, thread))
		return thread;
	if (is_thread_of(*guess, thread))
		return *guess;
	path = xasprintf("/proc/%d/status", thread);
	file_read(path, 4096, &status, &err);
	field = strstr(buf_str(&status), "\nTgid:");
	if (!field && delegate)
		return *guess = delegate(thread, (char[PATH_MAX]){ "" });
	return *guess = field ? (pid_t)strtol(field + strlen("\nTgid:"), NULL, 10) : thread;
}

/* Never cached: a process can exec between two opens. */
pid_t process_with_program(pid_t thread, char program[PATH_MAX])
{
	char link[32];
	ssize_t len;

	if (delegate)
		return delegate(thread, program);
	snprintf(link, sizeof(link), "/proc/%d/exe", thread);
	len = readlink(link, program, PATH_MAX - 1);
	program[len < 0 ? 0 : len] = '\0';
	return process_of(thread);
}

void process_delegate(pid_t (*ask)(pid_t thread, char program[PATH_MAX]))
{
	delegate = ask;
}
