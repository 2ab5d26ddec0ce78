#include "mount/doctor/program.h"

#include "backend/base/clock.h"
#include "backend/base/file.h"
#include "backend/base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_S 10
#define OUTPUT_LIMIT (4 * MIB)

static bool is_program(const char *path)
{
	struct stat info;

	return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

bool program_exists(const char *name)
{
	AUTO_FREE char *search = xstrdup(getenv("PATH"));
	char *rest = search;

	if (!name || strchr(name, '/'))
		return name && is_program(name);
	for (const char *dir; (dir = strsep(&rest, ":"));) {
		AUTO_FREE char *path = xasprintf("%s/%s", *dir ? dir : ".", name);

		if (is_program(path))
			return true;
	}
	return false;
}

static pid_t start(const char *const *argv, int output, int errors)
{
	posix_spawn_file_actions_t actions;
	pid_t pid;
	int cause;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	cause = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	errno = cause;
	return cause ? -1 : pid;
}

/* One that is killed is not waited for, since it may be stuck in the kernel. */
static bool ends_in_time(pid_t pid, int *status)
{
	msec_t deadline = clock_awake() + PATIENCE_S * SECOND;

	for (; clock_awake() < deadline; poll(NULL, 0, 10))
		if (waitpid(pid, status, WNOHANG) != 0)
			return true;
	kill(pid, SIGKILL);
	return false;
}

static int read_back(int fd, const char *name, struct buf *out, struct err *err)
{
	lseek(fd, 0, SEEK_SET);
	return file_read_fd(fd, name, OUTPUT_LIMIT, out, err);
}

static int fail_with_last_line(int errors, const char *name, struct err *err)
{
	AUTO_BUF struct buf said = { 0 };
	const char *line;

	if (read_back(errors, name, &said, err) < 0)
		return -1;
	while (said.len && said.data[said.len - 1] == '\n')
		buf_truncate(&said, said.len - 1);
	if (!said.len)
		return err_set(err, "%s failed, and gave no reason", name);
	line = strrchr(said.data, '\n');
	return err_set(err, "%s", line ? line + 1 : said.data);
}

/* Files in memory, not pipes: a process that the command leaves behind cannot hold us up. */
int program_ask(const char *const *argv, struct buf *out, struct err *err)
{
	AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
	AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
	pid_t pid = output < 0 || errors < 0 ? -1 : start(argv, output, errors);
	int status = 0;

	if (pid < 0)
		return err_sys(err, "%s", argv[0]);
	if (!ends_in_time(pid, &status))
		return err_set(err, "%s gave no answer in %d s", argv[0], PATIENCE_S);
	if (status != 0)
		return fail_with_last_line(errors, argv[0], err);
	return read_back(output, argv[0], out, err);
}
