#include "backend/base/file.h"
#include "mount/cli/client.h"
#include "mount/cli/command.h"
#include "mount/register/mount.h"

#include <limits.h>
#include <unistd.h>

static void on_done(struct sandbox_mount *mount, const struct err *err)
{
	mount->succeeded = !err;
	mount->done = NULL;
}

static int mount_into(const struct sandbox_process *process, const char *source, const char *path,
		      struct err *err)
{
	struct sandbox_mount mount = {
		.process = process,
		.source = source,
		.path = path,
		.done = on_done,
	};

	if (loop_init(err) < 0 || sandbox_mount_start(&mount, err) < 0)
		return -1;
	while (mount.done)
		loop_turn();
	return mount.succeeded ? 0 : err_set(err, "%s", mount.err.text);
}

static int attach(const char *task, pid_t pid, const char *path, struct err *err)
{
	AUTO_JSON json_t *found = NULL;
	struct sandbox_process process;
	int result;

	if (geteuid() != 0)
		return err_set(err, "only root can mount into another process's sandbox");
	found = client_ask_daemon(
		json_pack("{s:s, s:o}", "command", "locate", "task", json_text(task)), err);
	if (!found || sandbox_process_open(pid, &process, err) < 0)
		return -1;
	result = mount_into(&process, json_get_str(found, "directory"), path, err);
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
