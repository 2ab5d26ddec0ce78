#include "backend/base/log.h"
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
static char **inherited_environment(const json_t *sources, const struct buf *account)
{
	char **kept = NULL;
	size_t count = 0;

	for (char **variable = environ; *variable; variable++)
		if (!provider_withholds(sources, *variable) &&
		    !(account->len && is_personal(*variable)))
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

static void do_without_mount(const json_t *config, json_t *task, uid_t uid)
{
	json_t *block;
	size_t i;

	/* The open of a real file can neither start a fetch nor wait for one. */
	json_array_foreach(json_object_get(task, "blocks"), i, block)
		json_object_del(block, "lazy");
	if (json_get_str(config, "audit_log"))
		log_warn("with --no-mount, the audit log does not tell who opens a file");
	/* The caller's is closed to another user. */
	if (uid != geteuid())
		unsetenv("XDG_RUNTIME_DIR");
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
	command.environment = environment =
		inherited_environment(json_object_get(daemon->config, "sources"), &account);
	if (daemon->no_mount)
		do_without_mount(daemon->config, task, command.uid);
	json_object_set_new(daemon->config, "tasks", json_pack("[O]", task));
	if (daemon_run_start(daemon, &running, &err) < 0) {
		code = command_fail(EXIT_OWN_FAILURE, &err);
	} else {
		command.dir = running.directory;
		command.calls = daemon->no_mount ? &running.calls : NULL;
		code = notify_run_command(&command);
	}
	daemon_run_finish(&running);
	return notify_exit(code);
}

static int load_and_run(struct daemon_options *daemon, const struct secret_options *secrets,
			char **argv)
{
	const struct config_context context = { environ, true };
	struct err err;
	json_t *task;

	daemon->state_dir = command_state_dir();
	daemon->config = config_load_for_run(daemon->config_paths, daemon->config_path_count,
					     &context, secrets, &err);
	task = daemon->config ? config_pick_task(daemon->config, secrets->task, &err) : NULL;
	if (task)
		return run_task(daemon, task, argv);
	json_decref(daemon->config);
	return command_fail(EXIT_USAGE, &err);
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "task", required_argument, NULL, 't' },
		{ "at", required_argument, NULL, 'a' },
		{ "no-mount", no_argument, NULL, 'n' },
		{ "secret", required_argument, NULL, 's' },
		{ "provider", required_argument, NULL, 'p' },
		{ 0 },
	};
	AUTO_FREE const char **paths = xcalloc((size_t)argc, sizeof(*paths));
	struct secret_options secrets = { .paths = paths };
	struct daemon_options daemon = { 0 };

	for (int option; (option = command_option(argc, argv, "+", options)) != -1;) {
		if (option == 't')
			secrets.task = optarg;
		else if (option == 'a')
			daemon.mountpoint = optarg;
		else if (option == 'n')
			daemon.no_mount = true;
		else if (option == 's')
			paths[secrets.count++] = optarg;
		else
			secrets.provider = optarg;
	}
	daemon.config_paths = command_config_paths().at;
	daemon.config_path_count = command_config_paths().count;
	if (!daemon.config_path_count && !secrets.count)
		return command_usage("name the configuration with -c, or a secret with --secret");
	if (secrets.provider && !secrets.count)
		return command_usage("--provider goes with --secret");
	if (daemon.no_mount && daemon.mountpoint)
		return command_usage("--at names a mount point; with --no-mount, give a block a "
				     "`link` to have it at a fixed path");
	if (optind == argc)
		return command_usage("name the command to run after --");
	return load_and_run(&daemon, &secrets, argv + optind);
}

const struct command cmd_run = {
	.name = "run",
	.summary = "Run a command on a task's secrets, with no daemon",
	.help = "Usage: leasefs run -c FILE [OPTION]... -- COMMAND [ARGUMENT]...\n"
		"       leasefs run --secret PATH [OPTION]... -- COMMAND [ARGUMENT]...\n\n"
		"Mounts the task's directory privately, runs COMMAND with the task's variables "
		"and\n"
		"LEASEFS_DIR, and restarts or signals it when a secret changes. When COMMAND ends, "
		"its\n"
		"leases are revoked. It exits as COMMAND did, or with 125 for a failure of its "
		"own.\n\n"
		"  -c, --config FILE    a configuration file, or a directory of them; may be "
		"repeated\n"
		"      --task NAME      which task, if the configuration has several\n"
		"      --secret PATH    every field of this secret is a variable; may be repeated\n"
		"      --provider NAME  where those secrets are; `local` is the embedded store\n"
		"      --at DIR         where COMMAND finds the directory; by default a temporary "
		"one\n"
		"      --no-mount       real files in memory, which need no FUSE and no "
		"privilege\n\n"
		"Examples:\n"
		"  leasefs run -c web.hcl -- ./server --port 8080\n"
		"  leasefs run --no-mount --secret app -- npm start\n",
	.takes_config = true,
	.run = run,
};
