#include "mount/cli/client.h"
#include "mount/cli/command.h"
#include "mount/config/config.h"

static int add(const char *path)
{
	struct err err;
	AUTO_JSON json_t *info = client_ask_daemon(json_pack("{s:s}", "command", "info"), &err);
	json_t *tasks;

	if (!info)
		return command_fail(EXIT_FAILURE, &err);
	tasks = config_load_tasks(path, json_get_str(info, "provider"), &err);
	if (!tasks)
		return command_fail(EXIT_USAGE, &err);
	return client_finish(
		client_ask_daemon(json_pack("{s:s, s:o}", "command", "add", "tasks", tasks), &err),
		&err);
}

static int run(int argc, char **argv)
{
	struct err err;

	command_option(argc, argv, NULL, NULL);
	if (optind + 2 == argc && streq(argv[optind], "add"))
		return add(argv[optind + 1]);
	if (optind + 2 != argc || !streq(argv[optind], "rm"))
		return command_usage("say `task add FILE` or `task rm NAME`");
	return client_finish(client_ask_daemon(json_pack("{s:s, s:o}", "command", "remove", "task",
							 json_text(argv[optind + 1])),
					       &err),
			     &err);
}

const struct command cmd_task = {
	.name = "task",
	.summary = "Add tasks to the daemon, or remove one",
	.help = "Usage: leasefs task add FILE\n"
		"       leasefs task rm NAME\n\n"
		"`add` gives the daemon the task blocks in FILE, all or none. They survive a "
		"restart.\n"
		"`rm` removes a task and revokes its leases. A task from the configuration comes "
		"back\n"
		"at the next reload or start, unless it is removed there too.\n\n"
		"Example:\n"
		"  leasefs task add worker.hcl && leasefs wait worker\n",
	.run = run,
};
