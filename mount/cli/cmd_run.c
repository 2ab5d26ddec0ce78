#include "mount/cli/command.h"
#include "mount/config/config.h"
#include "mount/daemon/daemon.h"
#include "mount/notify/notify.h"

#include <grp.h>
#include <limits.h>
#include <unistd.h>

/* What the command gets: the caller's environment less provider credentials. Borrowed strings. */
static char **inherited_environment(void)
{
	char **kept = NULL;
	size_t count = 0;

	for (char **variable = environ; *variable; variable++)
		if (!config_is_credential(*variable))
			*PUSH(kept, count) = *variable;
	*PUSH(kept, count) = NULL;
	return kept;
}

/* Returns the groups, which the caller frees. */
static gid_t *choose_user(const json_t *task, struct notify_command *command)
{
	const char *user = json_get_str(task, "user");
	gid_t *groups = xcalloc(NGROUPS_MAX, sizeof(*groups));
	int count = NGROUPS_MAX;

	command->uid = (uid_t)json_get_int(task, "uid", geteuid());
	command->gid = (gid_t)json_get_int(task, "gid", getegid());
	command->switch_user = geteuid() == 0 && (command->uid != 0 || command->gid != getegid());
	if (!command->switch_user || !user || getgrouplist(user, command->gid, groups, &count) < 0)
		count = 0;
	command->groups = groups;
	command->group_count = (size_t)count;
	return groups;
}

static int run_task(struct daemon_options *daemon, json_t *task, char **argv)
{
	AUTO_FREE char **environment = inherited_environment();
	struct notify_command command = { .argv = argv, .environment = environment };
	AUTO_FREE gid_t *groups = choose_user(task, &command);
	struct daemon_run running;
	struct err err;
	int code;

	if (geteuid() != 0 && command.uid != geteuid()) {
		err_set(&err, "task %s: only root can run a command as another user",
			json_get_str(task, "name"));
		json_decref(daemon->config);
		return command_fail(EXIT_OWN_FAILURE, &err);
	}
	json_object_set_new(daemon->config, "tasks", json_pack("[O]", task));
	if (daemon_run_start(daemon, &running, &err) < 0) {
		code = command_fail(EXIT_OWN_FAILURE, &err);
	} else {
		command.dir = running.directory;
		code = notify_run_command(&command);
	}
	daemon_run_finish(&running);
	return code;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "task", required_argument, NULL, 't' },
		{ "at", required_argument, NULL, 'a' },
		{ 0 },
	};
	struct daemon_options daemon = { 0 };
	const char *name = NULL;
	struct err err;
	json_t *task;

	for (int option; (option = command_option(argc, argv, "+", options)) != -1;) {
		if (option == 't')
			name = optarg;
		else
			daemon.mountpoint = optarg;
	}
	daemon.config_paths = command_config_paths().at;
	daemon.config_path_count = command_config_paths().count;
	if (!daemon.config_path_count)
		return command_usage("name the configuration with -c");
	if (optind == argc)
		return command_usage("name the command to run after --");
	daemon.state_dir = command_state_dir();
	daemon.config = command_load_config(true, &err);
	task = daemon.config ? config_pick_task(daemon.config, name, &err) : NULL;
	if (task)
		return run_task(&daemon, task, argv + optind);
	json_decref(daemon.config);
	return command_fail(EXIT_USAGE, &err);
}

const struct command cmd_run = {
	.name = "run",
	.summary = "Run a command on a task's secrets, with no daemon",
	.help = "Usage: leasefs run -c FILE [--task NAME] [--at DIR] -- COMMAND [ARGUMENT]...\n\n"
		"Mounts the task's directory privately, runs COMMAND with the task's variables "
		"and\n"
		"LEASEFS_DIR, and restarts or signals it when a secret changes. When COMMAND ends, "
		"its\n"
		"leases are revoked. It exits as COMMAND did, or with 125 for a failure of its "
		"own.\n\n"
		"  -c, --config FILE   a configuration file, or a directory of them; may be "
		"repeated\n"
		"      --task NAME     which task, if the configuration has several\n"
		"      --at DIR        where COMMAND finds the directory; by default a temporary "
		"one\n\n"
		"Example:\n"
		"  leasefs run -c web.hcl -- ./server --port 8080\n",
	.takes_config = true,
	.run = run,
};
