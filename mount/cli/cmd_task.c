#include "mount/cli/client.h"
#include "mount/cli/command.h"
#include "mount/config/config.h"
#include "mount/start/lists.h"

#include <errno.h>

/* The keeper learns of the tasks' files from this command, and not from the worker. */
static int add_listed(json_t *tasks)
{
	AUTO_FREE bool *is_new = xcalloc(json_array_size(tasks), sizeof(*is_new));
	json_t *reply = NULL;
	struct err err = { 0 };
	size_t listed = 0;

	while (listed < json_array_size(tasks) &&
	       lists_for_added_task(command_state_dir(), json_array_get(tasks, listed),
				    &is_new[listed], &err) == 0)
		listed++;
	if (listed == json_array_size(tasks))
		reply = client_ask_daemon(json_pack("{s:s, s:O}", "command", "add", "tasks", tasks),
					  &err);
	/* A worker that died may have added them. */
	while (!reply && err.code != ECONNRESET && listed--)
		if (is_new[listed])
			lists_forget_task(command_state_dir(),
					  json_get_str(json_array_get(tasks, listed), "name"));
	return client_finish(reply, &err);
}

static int add(const char *path)
{
	struct err err;
	AUTO_JSON json_t *info = client_ask_daemon(json_pack("{s:s}", "command", "info"), &err);
	AUTO_JSON json_t *tasks = NULL;

	if (!info)
		return command_fail(EXIT_FAILURE, &err);
	tasks = config_load_tasks(path, json_get_str(info, "provider"), &err);
	return tasks ? add_listed(tasks) : command_fail(EXIT_USAGE, &err);
}

static int remove_task(const char *name)
{
	struct err err;
	json_t *reply = client_ask_daemon(
		json_pack("{s:s, s:o}", "command", "remove", "task", json_text(name)), &err);

	if (reply || err.code == ESRCH)
		lists_forget_task(command_state_dir(), name);
	return client_finish(reply, &err);
}

static int run(int argc, char **argv)
{
	command_option(argc, argv, NULL, NULL);
	if (optind + 2 == argc && streq(argv[optind], "add"))
		return add(argv[optind + 1]);
	if (optind + 2 != argc || !streq(argv[optind], "rm"))
		return command_usage("say `task add FILE` or `task rm NAME`");
	return remove_task(argv[optind + 1]);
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
