#include "backend/base/log.h"
#include "mount/cli/client.h"
#include "mount/cli/command.h"
#include "mount/daemon/instance.h"
#include "mount/daemon/shared.h"

#include <poll.h>

#define PATIENCE (STOP_PATIENCE + FLUSH_PATIENCE + HANG_LIMIT)

static int wait_for_end(void)
{
	msec_t start = clock_now();
	bool mentioned = false;

	for (; instance_is_alive(command_state_dir(), STATE_DAEMON); poll(NULL, 0, 2)) {
		if (clock_now() > start + PATIENCE) {
			log_error("the daemon did not stop");
			return EXIT_FAILURE;
		}
		if (!mentioned && (mentioned = clock_now() > start + SECOND))
			log_info("waiting for the daemon to finish its fetches and revocations");
	}
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "revoke", no_argument, NULL, 'r' }, { 0 } };
	bool revoke = false;
	struct err err;
	int code;

	while (command_option(argc, argv, NULL, options) != -1)
		revoke = true;
	if (optind != argc)
		return command_usage(
			"unmount takes no directory: it finds the daemon by --state-dir");
	code = client_finish(
		client_ask_daemon(json_pack("{s:s, s:b}", "command", "unmount", "revoke", revoke),
				  &err),
		&err);
	return code ? code : wait_for_end();
}

const struct command cmd_unmount = {
	.name = "unmount",
	.summary = "Stop the daemon, keeping its leases for the next start",
	.help = "Usage: leasefs unmount [--revoke]\n\n"
		"Stops the daemon and unmounts, even while files are open. Running tasks keep "
		"their\n"
		"credentials, but nothing renews them until the next `leasefs mount`.\n\n"
		"      --revoke   revoke every lease instead of keeping it\n\n"
		"Example:\n"
		"  leasefs unmount --revoke\n",
	.run = run,
};
