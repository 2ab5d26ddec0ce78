#include "mount/cli/command.h"
#include "mount/start/daemon.h"

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "foreground", no_argument, NULL, 'f' },
		{ 0 },
	};
	struct daemon_options daemon = { 0 };
	struct err err;

	while (command_option(argc, argv, "f", options) != -1)
		daemon.foreground = true;
	daemon.config_paths = command_config_paths().at;
	daemon.config_path_count = command_config_paths().count;
	if (!daemon.config_path_count)
		return command_usage("name the configuration with -c");
	if (optind + 1 != argc || !*argv[optind])
		return command_usage("name one directory to mount on");
	daemon.mountpoint = argv[optind];
	daemon.state_dir = command_state_dir();
	daemon.config = command_load_config(false, &err);
	if (!daemon.config)
		return command_fail(EXIT_USAGE, &err);
	return daemon_mount(&daemon, &err) < 0 ? command_fail(EXIT_FAILURE, &err) : EXIT_SUCCESS;
}

const struct command cmd_mount = {
	.name = "mount",
	.summary = "Start the daemon, with a directory for each task",
	.help = "Usage: leasefs mount -c FILE [-f] DIR\n\n"
		"Starts the daemon, and returns once the mount on DIR answers. Leases from the "
		"last\n"
		"start are resumed. In the background it logs to leasefs.log in the state "
		"directory,\n"
		"unless standard error is a file.\n\n"
		"  -c, --config FILE   a configuration file, or a directory of them; may be "
		"repeated\n"
		"  -f, --foreground    stay in the foreground, and log to standard error\n\n"
		"Example:\n"
		"  leasefs mount -c /etc/leasefs /run/leasefs\n",
	.takes_config = true,
	.run = run,
};
