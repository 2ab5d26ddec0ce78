#include "backend/base/log.h"
#include "backend/base/text.h"
#include "mount/cli/client.h"
#include "mount/cli/command.h"
#include "mount/ipc/instance.h"
#include "mount/ipc/launch.h"
#include "mount/keeper/mountpoint.h"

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

static int report_rest(const json_t *reply)
{
	long long leases = json_get_int(reply, "leases_left", 0);
	long long tokens = json_get_int(reply, "tokens_left", 0);
	long long refused = json_get_int(reply, "refused", 0);

	if (leases || tokens)
		log_error("%lld lease%s and %lld token%s could not be revoked; unless persist is "
			  "false, the next `leasefs mount` tries again",
			  leases, text_plural((uint64_t)leases), tokens,
			  text_plural((uint64_t)tokens));
	if (refused)
		log_error("the server refused to revoke %lld lease%s, which will run out; `leasefs "
			  "doctor --policy` prints the policy that allows it",
			  refused, text_plural((uint64_t)refused));
	return leases || tokens || refused ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "revoke", no_argument, NULL, 'r' }, { 0 } };
	AUTO_JSON json_t *reply = NULL;
	bool revoke = false;
	struct err err;
	int code;

	while (command_option(argc, argv, NULL, options) != -1)
		revoke = true;
	if (optind != argc)
		return command_usage(
			"unmount takes no directory: it finds the daemon by --state-dir");
	reply = client_ask_daemon(json_pack("{s:s, s:b}", "command", "unmount", "revoke", revoke),
				  &err);
	if (!reply)
		return client_finish(NULL, &err);
	code = wait_for_end();
	/* A worker whose keeper has died cannot unmount. This takes only a dead leasefs away. */
	if (!code && json_get_str(reply, "left_mounted"))
		mountpoint_clear(json_get_str(reply, "left_mounted"), &err);
	return code ? code : report_rest(reply);
}

const struct command cmd_unmount = {
	.name = "unmount",
	.summary = "Stop the daemon, keeping its leases for the next start",
	.help = "Usage: leasefs unmount [--revoke]\n\n"
		"Stops the daemon and unmounts, even while files are open. Running tasks keep "
		"their\n"
		"credentials, but nothing renews them until the next `leasefs mount`.\n\n"
		"      --revoke   revoke every lease instead of keeping it; exit 1 if any is "
		"left\n\n"
		"Example:\n"
		"  leasefs unmount --revoke\n",
	.run = run,
};
