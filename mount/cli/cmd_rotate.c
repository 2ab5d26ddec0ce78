#include "mount/cli/client.h"
#include "mount/cli/command.h"

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "revoke-now", no_argument, NULL, 1 }, { 0 } };
	bool revoke_now = false;

	while (command_option(argc, argv, NULL, options) != -1)
		revoke_now = true;
	if (optind + 1 != argc)
		return command_usage("name one task");
	return client_ask_each(
		json_pack("{s:s, s:b}", "command", "rotate", "revoke_now", revoke_now),
		argv[optind]);
}

const struct command cmd_rotate = {
	.name = "rotate",
	.summary = "Replace a task's leases now",
	.help = "Usage: leasefs rotate TASK [--revoke-now]\n\n"
		"Gets new leases and certificates for TASK, and returns when its files hold them. "
		"The\n"
		"old leases are revoked once no notifier pins them.\n" TASK_MAY_BE "\n"
		"      --revoke-now   revoke the old leases at once, though the task may still use "
		"them\n\n"
		"Example:\n"
		"  leasefs rotate web\n",
	.run = run,
};
