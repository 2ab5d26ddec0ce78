#include "mount/cli/client.h"
#include "mount/cli/command.h"

static int run(int argc, char **argv)
{
	command_option(argc, argv, NULL, NULL);
	if (optind + 1 != argc)
		return command_usage("name one task");
	return client_ask_each(json_pack("{s:s}", "command", "refresh"), argv[optind]);
}

const struct command cmd_refresh = {
	.name = "refresh",
	.summary = "Read a task's secrets without a lease again, now",
	.help = "Usage: leasefs refresh TASK\n\n"
		"Reads again the secrets of TASK that have no lease, and returns when its files "
		"hold\n"
		"the result. Leases are left alone.\n" TASK_MAY_BE "\n"
		"Example:\n"
		"  vault kv put kv/app key=- && leasefs refresh web\n",
	.run = run,
};
