#include "backend/base/log.h"
#include "backend/base/text.h"
#include "mount/cli/command.h"

#include <stdio.h>

struct tally {
	size_t secrets, templates;
	const char *vault_user, *nomad_user; /* a task that asks a provider which is not set up */
};

static void count_task(const json_t *config, const json_t *task, struct tally *tally)
{
	json_t *block;
	size_t i;

	json_array_foreach(json_object_get(task, "blocks"), i, block) {
		const char *provider = json_get_str(block, "provider");

		if (json_object_get(block, "template"))
			tally->templates++;
		else
			tally->secrets++;
		if (json_object_get(json_object_get(config, "sources"), provider))
			continue;
		if (streq(provider, "vault"))
			tally->vault_user = json_get_str(task, "name");
		if (streq(provider, "nomad"))
			tally->nomad_user = json_get_str(task, "name");
	}
}

static void report(const json_t *config)
{
	struct tally tally = { 0 };
	json_t *task;
	size_t tasks;

	json_array_foreach(json_object_get(config, "tasks"), tasks, task)
		count_task(config, task, &tally);
	if (tally.vault_user)
		log_warn("task %s asks Vault, so it will need a vault block or VAULT_ADDR",
			 tally.vault_user);
	if (tally.nomad_user)
		log_warn("task %s asks Nomad, so it will need a nomad block or NOMAD_ADDR",
			 tally.nomad_user);
	printf("ok: %zu task%s, %zu secret%s, %zu template%s; the default provider is %s\n", tasks,
	       text_plural(tasks), tally.secrets, text_plural(tally.secrets), tally.templates,
	       text_plural(tally.templates), json_get_str(config, "provider"));
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "daemon", no_argument, NULL, 'd' },
		{ 0 },
	};
	AUTO_JSON json_t *config = NULL;
	bool as_daemon = false;
	struct err err;

	while (command_option(argc, argv, NULL, options) != -1)
		as_daemon = true;
	if (optind < argc || !command_config_paths().count)
		return command_usage("name each file or directory with -c");
	config = command_load_config(!as_daemon, &err);
	if (!config)
		return command_fail(EXIT_USAGE, &err);
	report(config);
	return EXIT_SUCCESS;
}

const struct command cmd_check = {
	.name = "check",
	.summary = "Validate a configuration, offline",
	.help = "Usage: leasefs check -c FILE [--daemon]\n\n"
		"Reads the configuration and parses its templates, without asking any server.\n"
		"Exits 0, or 2 with the file, line and column of the first fault.\n\n"
		"  -c, --config FILE  a file or a directory of them; may be repeated\n"
		"      --daemon       as `mount` reads it: a task's ${NAME} sees only its env "
		"block\n\n"
		"Example:\n"
		"  leasefs check -c /etc/leasefs --daemon\n",
	.takes_config = true,
	.run = run,
};
