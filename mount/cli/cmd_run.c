#include "mount/cli/command.h"
#include "mount/config/config.h"
#include "mount/notify/notify.h"
#include "mount/start/daemon.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

/* Whether `variable` describes the caller's account or login, and so is false of any other user. */
static bool is_personal(const char *variable)
{
	static const char *const starts[] = {
		"HOME=",           "USER=",
		"LOGNAME=",        "SHELL=",
		"MAIL=",           "XDG_RUNTIME_DIR=",
		"XDG_CACHE_HOME=", "XDG_CONFIG_HOME=",
		"XDG_DATA_HOME=",  "XDG_STATE_HOME=",
	};

	for (size_t i = 0; i < ARRAY_LEN(starts); i++)
		if (str_after(variable, starts[i]))
			return true;
	return false;
}

static void write_account(const json_t *task, uid_t uid, struct buf *out)
{
	const char *name = json_get_str(task, "user");
	const struct passwd *user = name ? getpwnam(name) : getpwuid(uid);

	buf_printf(out, "HOME=%s%c", user ? user->pw_dir : "/", '\0');
	if (user)
		buf_printf(out, "USER=%s%cLOGNAME=%s%cSHELL=%s%c", user->pw_name, '\0',
			   user->pw_name, '\0', user->pw_shell, '\0');
}

/*
 * What the command gets: the caller's environment less provider credentials, and with `account`, if
 * there is one, for the caller's own. Borrowed strings.
 */
static char **inherited_environment(const struct buf *account)
{
	char **kept = NULL;
	size_t count = 0;

	for (char **variable = environ; *variable; variable++)
		if (!provider_is_credential(*variable) && !(account->len && is_personal(*variable)))
			*PUSH(kept, count) = *variable;
	for (size_t at = 0; at < account->len; at += strlen(account->data + at) + 1)
		*PUSH(kept, count) = account->data + at;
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
	struct notify_command command = { .argv = argv, .drop_capabilities = true };
	AUTO_FREE gid_t *groups = choose_user(task, &command);
	AUTO_BUF struct buf account = { 0 };
	AUTO_FREE char **environment = NULL;
	struct daemon_run running;
	struct err err;
	int code;

	if (geteuid() != 0 && command.uid != geteuid()) {
		err_set(&err, "task %s: only root can run a command as another user",
			json_get_str(task, "name"));
		json_decref(daemon->config);
		return command_fail(EXIT_OWN_FAILURE, &err);
	}
	if (command.uid != geteuid())
		write_account(task, command.uid, &account);
	command.environment = environment = inherited_environment(&account);
	json_object_set_new(daemon->config, "tasks", json_pack("[O]", task));
	if (daemon_run_start(daemon, &running, &err) < 0) {
		code = command_fail(EXIT_OWN_FAILURE, &err);
	} else {
		command.dir = running.directory;
		code = notify_run_command(&command);
	}
	daemon_run_finish(&running);
	return notify_exit(code);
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
