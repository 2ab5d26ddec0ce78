#include "backend/base/file.h"
#include "mount/cli/client.h"
#include "mount/cli/command.h"
#include "mount/keeper/bind.h"
#include "mount/keeper/inspect.h"

#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int mount_into(const struct bind_wanted *wanted, struct err *err)
{
	struct err *shared =
		mmap(NULL, sizeof(*err), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = shared == MAP_FAILED || signal(SIGCHLD, SIG_DFL) == SIG_ERR ? -1 : fork();
	int status;

	if (child == 0)
		_exit(bind_mount(wanted, shared) < 0);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return err_sys(err, "cannot start a process");
	if (WIFSIGNALED(status))
		return err_set(err, "the mount point did not answer within %d s", BIND_LIMIT_S);
	return status ? err_set(err, "%s", shared->text) : 0;
}

static int attach(const char *task, pid_t pid, const char *path, struct err *err)
{
	AUTO_JSON json_t *found = NULL;
	struct sandbox_process process;
	struct stat owner;
	int result;

	if (geteuid() != 0)
		return err_set(err, "only root can mount into another process's sandbox");
	found = client_ask_daemon(
		json_pack("{s:s, s:o}", "command", "locate", "task", json_text(task)), err);
	if (!found || sandbox_process_pin(pid, &process, err) < 0 ||
	    inspect_process(&process, &owner, err) < 0)
		return -1;
	process.uid = owner.st_uid;
	process.gid = owner.st_gid;
	result = mount_into(&(struct bind_wanted){ .process = &process,
						   .source = json_get_str(found, "directory"),
						   .path = path },
			    err);
	fd_close(&process.pidfd);
	return result < 0 ? err_wrap(err, "cannot attach %s at %s in process %d", task, path, pid)
			  : 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "pid", required_argument, NULL, 'p' },
		{ "at", required_argument, NULL, 'a' },
		{ 0 },
	};
	const char *pid_text = NULL, *path = NULL;
	struct err err;
	char *end;
	long pid;

	for (int option; (option = command_option(argc, argv, NULL, options)) != -1;)
		*(option == 'p' ? &pid_text : &path) = optarg;
	if (optind + 1 != argc || !pid_text || !path)
		return command_usage("name one task, with --pid and --at");
	pid = strtol(pid_text, &end, 10);
	if (*end || pid <= 0 || pid > INT_MAX)
		return command_usage("--pid takes a process id, not \"%s\"", pid_text);
	if (path[0] != '/')
		return command_usage("--at takes an absolute path, as the process sees it");
	if (attach(argv[optind], (pid_t)pid, path, &err) < 0)
		return command_fail(EXIT_FAILURE, &err);
	return EXIT_SUCCESS;
}

const struct command cmd_attach = {
	.name = "attach",
	.summary = "Mount a task's directory inside a running sandbox",
	.help = "Usage: leasefs attach TASK --pid PID --at DIR\n\n"
		"Mounts the task's directory, read-only, in the mount namespace of a running\n"
		"process. A mount there that died with an earlier daemon is replaced. Needs "
		"root.\n\n"
		"      --pid PID   any process of the sandbox\n"
		"      --at DIR    an empty directory, as that process sees it; made if need be\n\n"
		"Example:\n"
		"  leasefs attach web --pid 4711 --at /secrets\n",
	.run = run,
};
