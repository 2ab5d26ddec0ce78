#include "mount/cli/client.h"
#include "mount/cli/command.h"

const struct command cmd_upgrade = {
	.name = "upgrade",
	.summary = "Move the daemon to the binary now on disk",
	.help = "Usage: leasefs upgrade\n\n"
		"Replaces the daemon with the program now at the path that it was started from. "
		"The\n"
		"mount, open files and leases stay, and no task is restarted. If the new program "
		"fails,\n"
		"the old one goes on serving.\n\n"
		"Example:\n"
		"  make install && leasefs upgrade\n",
	.run = client_relay,
};
