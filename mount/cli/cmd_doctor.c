#include "backend/base/loop.h"
#include "mount/cli/client.h"
#include "mount/cli/command.h"
#include "mount/cli/display.h"
#include "mount/config/config.h"
#include "mount/doctor/doctor.h"

#include <errno.h>
#include <signal.h>

static int examine(struct doctor *doctor, const json_t *only)
{
	json_t *task;
	size_t index;

	doctor_check_host(doctor);
	doctor_check_sandboxes(doctor);
	doctor_check_servers(doctor);
	json_array_foreach(json_object_get(doctor->config, "tasks"), index, task)
		if (!only || task == only)
			doctor_check_task(doctor, task);
	policy_print(doctor, stdout);
	identities_end(doctor);
	report_summary(&doctor->report);
	return doctor->report.counts[SEVERITY_PROBLEM] ? EXIT_FAILURE : EXIT_SUCCESS;
}

static json_t *config_in_force(struct err *err)
{
	AUTO_JSON json_t *reply = client_ask_daemon(json_pack("{s:s}", "command", "config"), err);

	return json_incref(json_object_get(reply, "config"));
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "task", required_argument, NULL, 't' },
		{ "policy", no_argument, NULL, 'p' },
		{ "no-login", no_argument, NULL, 'n' },
		{ 0 },
	};
	struct doctor doctor = { .report.out = stdout };
	AUTO_JSON json_t *config = NULL;
	const json_t *only = NULL;
	const char *task = NULL;
	struct err err;

	for (int option; (option = command_option(argc, argv, NULL, options)) != -1;) {
		if (option == 't')
			task = optarg;
		else if (option == 'p')
			doctor.report.out = stderr;
		else
			doctor.skip_logins = true;
	}
	if (optind < argc)
		return command_usage("name each file or directory with -c");
	if (command_config_paths().count)
		config = command_load_config(true, &err);
	else if (!(config = config_in_force(&err)))
		return err.code == ENOENT ? command_usage("no daemon is running for %s; start one, "
							  "or name a configuration with -c",
							  command_state_dir())
					  : command_fail(EXIT_FAILURE, &err);
	doctor.config = config;
	if (!config || (task && !(only = config_pick_task(config, task, &err))))
		return command_fail(EXIT_USAGE, &err);
	if (loop_init(&err) < 0)
		return command_fail(EXIT_FAILURE, &err);
	signal(SIGPIPE, SIG_IGN);
	doctor.report.colour = display_has_colour(doctor.report.out);
	doctor.state_dir = command_state_dir();
	provider_share_state_dir(doctor.state_dir);
	return examine(&doctor, only);
}

const struct command cmd_doctor = {
	.name = "doctor",
	.summary = "Try the kernel, the login and the policies, and name each remedy",
	.help = "Usage: leasefs doctor [-c FILE] [--task NAME] [--policy] [--no-login]\n\n"
		"Tries the host, each server, each login and each path, without minting a\n"
		"credential, and prints the least Vault policy that the configuration needs.\n"
		"Its lines that start with #nomad are the policy for the host's Nomad token.\n"
		"With a sandbox_socket, it also says what Nomad, Docker, Podman and containerd\n"
		"lack. Exits 1 if it finds a problem.\n\n"
		"  -c, --config FILE  a file or a directory of them; may be repeated. The default\n"
		"                     is the running daemon's configuration\n"
		"      --task NAME    only this task\n"
		"      --policy       print only the policy; the findings go to standard error\n"
		"      --no-login     do not log in, which would spend a single-use secret ID\n\n"
		"Examples:\n"
		"  leasefs doctor -c web.hcl --policy | vault policy write web -\n"
		"  leasefs doctor --policy | sed -n 's/^#nomad //p' | nomad acl policy apply "
		"leasefs -\n",
	.takes_config = true,
	.run = run,
};
