#include "mount/runtime/invocation.h"

#include "backend/base/file.h"
#include "backend/base/json.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Podman sets no PATH for some calls, and all of a container's must reach the same runtime. */
#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static char *find_program(const char *name)
{
	AUTO_FREE char *path = xasprintf("%s:" USUAL_PATH, getenv("PATH") ? getenv("PATH") : "");

	if (strchr(name, '/'))
		return xstrdup(name);
	for (char *rest = path, *directory; (directory = strsep(&rest, ":"));) {
		AUTO_FREE char *program = xasprintf("%s/%s", directory, name);

		/* The working directory is a container's bundle. */
		if (*directory == '/' && access(program, X_OK) == 0)
			return xstrdup(program);
	}
	return NULL;
}

/* Those of runc's and crun's global options. */
static bool takes_value(const char *word)
{
	static const char *const options[] = { "root",      "log",  "log-format",
					       "log-level", "criu", "cgroup-manager" };
	const char *name = word + strspn(word, "-");

	for (size_t i = 0; i < ARRAY_LEN(options); i++)
		if (streq(name, options[i]))
			return true;
	return false;
}

int invocation_open(struct invocation *call, char **argv, struct err *err)
{
	const char *named = getenv("LEASEFS_RUNC");
	char *runtime;

	*call = (struct invocation){ .argv = argv, .command = 1 };
	while (argv[call->count])
		call->count++;
	while (call->command < call->count && argv[call->command][0] == '-')
		call->command +=
			call->command + 1 < call->count && takes_value(argv[call->command]) ? 2 : 1;
	if (named && *named)
		runtime = find_program(named);
	else if (!(runtime = find_program("runc")))
		runtime = find_program("crun");
	if (!runtime)
		return err_set(
			err, "cannot find %s; install it, or name the real runtime in LEASEFS_RUNC",
			named && *named ? named : "runc or crun");
	argv[0] = runtime;
	return 0;
}

size_t invocation_find(const struct invocation *call, const char *name, const char *letter,
		       const char **value)
{
	for (size_t i = 1; i < call->count; i++) {
		const char *word = call->argv[i], *rest = str_after(word, name);

		if (rest && *rest == '=') {
			*value = rest + 1;
			return i;
		}
		if ((streq(word, name) || streq(word, letter)) && i + 1 < call->count) {
			*value = call->argv[i + 1];
			return i + 1;
		}
	}
	return 0;
}

int invocation_pass_on(const struct invocation *call, struct err *err)
{
	execv(call->argv[0], call->argv);
	return err_sys(err, "cannot run %s", call->argv[0]);
}

static pid_t start(char **argv, const posix_spawn_file_actions_t *actions, struct err *err)
{
	pid_t pid;

	errno = posix_spawn(&pid, argv[0], actions, NULL, argv, environ);
	return errno ? err_sys(err, "cannot run %s", argv[0]) : pid;
}

int invocation_wait(pid_t pid)
{
	int status = 0;

	waitpid(pid, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

pid_t invocation_spawn(const struct invocation *call, struct err *err)
{
	return start(call->argv, NULL, err);
}

int invocation_state(const struct invocation *call, struct buf *out, struct err *err)
{
	static char state[] = "state";
	AUTO_FREE char **argv = xcalloc(call->command + 3, sizeof(*argv));
	posix_spawn_file_actions_t actions;
	int ends[2], result;
	pid_t pid;

	memcpy(argv, call->argv, call->command * sizeof(*argv));
	argv[call->command] = state;
	argv[call->command + 1] = call->argv[call->count - 1];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(err, "cannot make a pipe");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	pid = start(argv, &actions, err);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	result = pid < 0 ? -1 : file_read_fd(ends[0], argv[0], LIMIT_CONFIG_BYTES, out, err);
	close(ends[0]);
	if (pid >= 0 && invocation_wait(pid) != 0)
		return err_set(err, "%s does not know the container", argv[0]);
	return result;
}

/* containerd shows the last line of --log that is a JSON error, and Podman shows standard error. */
int invocation_fail(const struct invocation *call, const struct err *err)
{
	AUTO_FREE char *message = xasprintf("leasefs-runtime: %s", err->text);
	AUTO_JSON json_t *entry =
		json_pack("{s:s, s:o}", "level", "error", "msg", json_text(message));
	AUTO_BUF struct buf line = { 0 };
	AUTO_CLOSE int log = -1;
	const char *path;

	log_error("%s", err->text);
	if (invocation_find(call, "--log", NULL, &path))
		log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
	json_write(&line, entry);
	buf_add_char(&line, '\n');
	if (log >= 0)
		file_write_all(log, line.data, line.len);
	return EXIT_FAILURE;
}
