#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "backend/base/text.h"
#include "fs/task/spec.h"
#include "mount/cli/command.h"
#include "mount/config/config.h"
#include "mount/notify/spec_files.h"

#include <stdio.h>
#include <unistd.h>

struct tally {
	size_t secrets, templates;
	const char *askers[PROVIDER_KINDS]; /* a task that asks a provider which is not set up */
};

/* Which names are left out is known only once the secrets are. */
static void note_computed_variables(json_t *task)
{
	struct err ignored;
	struct task_spec *spec = task_spec_decode(task, &ignored);

	if (!spec)
		return;
	for (size_t i = 0; i < spec->block_count; i++)
		if (block_spec_computes_variables(&spec->blocks[i]))
			log_info("task %s: %s computes variables' names; any that steers programs, "
				 "such as PATH or LD_PRELOAD, will be left out",
				 spec->name, spec->blocks[i].name);
	task_spec_free(spec);
}

static void count_task(const json_t *config, const json_t *task, struct tally *tally)
{
	json_t *block;
	size_t i;

	json_array_foreach(json_object_get(task, "blocks"), i, block) {
		const char *provider = json_get_str(block, "provider");
		enum provider_kind kind;

		if (json_object_get(block, "template"))
			tally->templates += !json_object_get(block, "written");
		else
			tally->secrets++;
		if (provider_parse(provider, &kind) && provider_type(kind)->logins &&
		    !json_object_get(json_object_get(config, "sources"), provider))
			tally->askers[kind] = json_get_str(task, "name");
	}
}

static void report(const json_t *config)
{
	struct tally tally = { 0 };
	json_t *task;
	size_t tasks;

	json_array_foreach(json_object_get(config, "tasks"), tasks, task) {
		count_task(config, task, &tally);
		note_computed_variables(task);
	}
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		const struct provider_type *type = provider_type(kind);

		if (tally.askers[kind])
			log_warn("task %s asks %s, so it will need a %s block or %s",
				 tally.askers[kind], type->title, type->name,
				 type->address_variable);
	}
	printf("ok: %zu task%s, %zu secret%s, %zu template%s; the default provider is %s\n", tasks,
	       text_plural(tasks), tally.secrets, text_plural(tally.secrets), tally.templates,
	       text_plural(tally.templates), json_get_str(config, "provider"));
}

/* A credential is the sandbox's to bring, so any will do. A template is read as the notifier would.
 */
static bool read_for_sandbox(void *context, const char *name, struct buf *out)
{
	const json_t *file;
	struct err ignored;
	size_t i;

	json_array_foreach(json_object_get(context, "files"), i, file) {
		if (json_get_str(file, "login") && streq(json_get_str(file, "name"), name)) {
			buf_add_str(out, "a-credential");
			return true;
		}
	}
	return json_object_get(context, "files") && spec_files_read(name, out, &ignored) == 0;
}

/* In two rounds, as over the socket: the first finds out which files it names. */
static int check_sandbox(const char *path)
{
	AUTO_JSON json_t *known = json_object(), *task = NULL;
	AUTO_BUF struct buf text = { 0 };
	struct config_sandbox sandbox = {
		.name = path, .environment = environ, .read = read_for_sandbox, .context = known
	};
	struct tally tally = { 0 };
	struct err err;

	if (path_read(path, LIMIT_SANDBOX_CONFIG_BYTES, &text, &err) < 0)
		return command_fail(EXIT_USAGE, &err);
	sandbox.text = buf_str(&text);
	sandbox.len = text.len;
	spec_files_open(path, NULL);
	for (int round = 0; round < 2 && !task; round++) {
		json_t *files;

		task = config_load_sandboxed(&sandbox, &files, &err);
		json_object_set_new(known, "files", files);
	}
	if (!task)
		return command_fail(EXIT_USAGE, &err);
	count_task(NULL, task, &tally);
	note_computed_variables(task);
	printf("ok: a sandbox's task with %zu secret%s and %zu template%s\n", tally.secrets,
	       text_plural(tally.secrets), tally.templates, text_plural(tally.templates));
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "daemon", no_argument, NULL, 'd' },
		{ "sandbox", no_argument, NULL, 's' },
		{ 0 },
	};
	AUTO_JSON json_t *config = NULL;
	bool as_daemon = false, as_sandbox = false;
	struct err err;

	for (int option; (option = command_option(argc, argv, NULL, options)) != -1;)
		*(option == 'd' ? &as_daemon : &as_sandbox) = true;
	if (optind < argc || !command_config_paths().count)
		return command_usage("name each file or directory with -c");
	if (as_sandbox && (as_daemon || command_config_paths().count > 1))
		return command_usage("--sandbox takes one spec, and does not go with --daemon");
	if (as_sandbox)
		return check_sandbox(command_config_paths().at[0]);
	config = command_load_config(!as_daemon, &err);
	if (!config)
		return command_fail(EXIT_USAGE, &err);
	report(config);
	return EXIT_SUCCESS;
}

const struct command cmd_check = {
	.name = "check",
	.summary = "Validate a configuration, offline",
	.help = "Usage: leasefs check -c FILE [--daemon | --sandbox]\n\n"
		"Reads the configuration and parses its templates, without asking any server.\n"
		"Exits 0, or 2 with the file, line and column of the first fault.\n\n"
		"  -c, --config FILE  a file or a directory of them; may be repeated\n"
		"      --daemon       as `mount` reads it: a task's ${NAME} sees only its env "
		"block\n"
		"      --sandbox      as the daemon reads a spec that a sandbox sends it\n\n"
		"Example:\n"
		"  leasefs check -c /etc/leasefs --daemon\n",
	.takes_config = true,
	.run = run,
};
