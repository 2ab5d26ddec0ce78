#include "mount/cli/client.h"
#include "mount/cli/command.h"

/* An older daemon would rotate every block. */
static int check_knows_blocks(const char *name, struct err *err)
{
	AUTO_JSON json_t *status = client_status(name, err);
	const json_t *task;
	size_t i;

	json_array_foreach(json_object_get(status, "tasks"), i, task)
		if (client_check_knows_changes(task, "--block", err) < 0)
			return -1;
	return status ? 0 : -1;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "block", required_argument, NULL, 'b' },
		{ "revoke-now", no_argument, NULL, 'r' },
		{ 0 },
	};
	const char *block = NULL;
	bool revoke_now = false;
	struct err err;

	for (int option; (option = command_option(argc, argv, NULL, options)) != -1;) {
		if (option == 'r')
			revoke_now = true;
		else if (block)
			return command_usage("name one block, or none for all");
		else
			block = optarg;
	}
	if (optind + 1 != argc)
		return command_usage("name one task");
	if (block && check_knows_blocks(argv[optind], &err) < 0)
		return command_fail(EXIT_FAILURE, &err);
	return client_ask_each(json_pack("{s:s, s:b, s:o*}", "command", "rotate", "revoke_now",
					 revoke_now, "block", block ? json_text(block) : NULL),
			       argv[optind]);
}

const struct command cmd_rotate = {
	.name = "rotate",
	.summary = "Replace a task's leases now",
	.help = "Usage: leasefs rotate TASK [--block NAME] [--revoke-now]\n\n"
		"Gets new leases and certificates for TASK, and returns when its files hold them. "
		"The\n"
		"old leases are revoked once no notifier pins them. A rejected change is tried "
		"again.\n" TASK_MAY_BE "\n"
		"      --block NAME   only this block's: a secret's name or a template's "
		"destination\n"
		"      --revoke-now   revoke the old leases at once, though the task may still use "
		"them\n\n"
		"Examples:\n"
		"  leasefs rotate web\n"
		"  leasefs rotate web --block db && leasefs wait web --applied\n",
	.run = run,
};
