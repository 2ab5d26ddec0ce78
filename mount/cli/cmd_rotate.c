#include "mount/cli/client.h"
#include "mount/cli/command.h"

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "revoke-now", no_argument, NULL, 1 }, { 0 } };
	bool revoke_now = false;
	json_t *request;
	struct err err;

	while (command_option(argc, argv, NULL, options) != -1)
		revoke_now = true;
	if (optind + 1 != argc)
		return command_usage("name one task");
	request = json_pack("{s:s, s:o, s:b}", "command", "rotate", "task", json_text(argv[optind]),
			    "revoke_now", revoke_now);
	return client_finish(client_ask_task(request, &err), &err);
}

const struct command cmd_rotate = {
	.name = "rotate",
	.summary = "Replace a task's leases now",
	.help = "Usage: leasefs rotate TASK [--revoke-now]\n\n"
		"Gets new leases and certificates for TASK, and returns when its files hold them. "
		"The\n"
		"old leases are revoked once no notifier pins them.\n\n"
		"      --revoke-now   revoke the old leases at once, though the task may still use "
		"them\n\n"
		"Example:\n"
		"  leasefs rotate web\n",
	.run = run,
};
