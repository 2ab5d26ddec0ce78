#include "mount/cli/client.h"
#include "mount/cli/command.h"

const struct command cmd_reload = {
	.name = "reload",
	.summary = "Read the daemon's configuration again",
	.help = "Usage: leasefs reload\n\n"
		"Has the daemon read its configuration again, as SIGHUP does. Unchanged secrets "
		"keep\n"
		"their leases, and tasks that are gone have theirs revoked. A bad configuration "
		"changes\n"
		"nothing, and gives exit 2.\n\n"
		"Example:\n"
		"  leasefs check -c /etc/leasefs --daemon && leasefs reload\n",
	.run = client_relay,
};
