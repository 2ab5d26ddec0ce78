#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/text.h"
#include "mount/cli/command.h"
#include "mount/cli/preview.h"
#include "mount/config/config.h"
#include "mount/start/lists.h"

#include <unistd.h>

#define ENV_FILE ".leasefs/env"

/* Says which files have no value, and why. */
static bool check_files(const struct task *task)
{
	const struct task_spec *spec = task_spec(task);
	bool complete = true;

	for (size_t i = 0; i < spec->block_count; i++) {
		struct block_view block = task_block(task, i);

		if (block.spec->lazy || block.output)
			continue;
		complete = false;
		log_error("task %s: %s: %s: %s", spec->name, block.spec->name,
			  secret_state_name(block.state),
			  block.error ? block.error : "no answer within startup_timeout");
	}
	return complete;
}

static void add_file(const char *only, struct buf *out, const char *path, const struct buf *data)
{
	if (!only) {
		buf_add_str(out, out->len ? "\n==> " : "==> ");
		text_add_printable(out, path);
		buf_add_str(out, " <==\n");
	}
	buf_add(out, data->data, data->len);
	if (!only && data->len && data->data[data->len - 1] != '\n')
		buf_add_char(out, '\n');
}

static bool collect(const struct task *task, const char *only, struct buf *out)
{
	const struct task_spec *spec = task_spec(task);
	AUTO_BUF struct buf variables = { 0 }, quoted = { 0 };
	bool found = !only || streq(only, ENV_FILE);

	for (size_t i = 0; i < spec->block_count; i++) {
		const struct output *output = task_block(task, i).output;

		for (size_t j = 0; output && j < output->file_count; j++) {
			if (only && !streq(only, output->files[j].path))
				continue;
			add_file(only, out, output->files[j].path, &output->files[j].data);
			found = true;
		}
	}
	task_write_environ(task, &variables);
	task_write_env_file(&variables, &quoted);
	if (only ? streq(only, ENV_FILE) : variables.len > 0)
		add_file(only, out, ENV_FILE, &quoted);
	if (!found)
		log_error("task %s has no file %s", spec->name, only);
	return found;
}

/* Makes each block that is not needed lazy, and so unfetched. False if `only` is in none. */
static bool select_blocks(struct task_spec *spec, const char *only)
{
	bool any = !only || streq(only, ENV_FILE);

	for (size_t i = 0; i < spec->block_count; i++) {
		struct block_spec *block = &spec->blocks[i];
		const char *rest = only ? str_after(only, block->name) : "";

		if (streq(only, ENV_FILE))
			block->lazy = !block->sets_env;
		else
			block->lazy = only && !(rest && *rest == (block->is_file ? '\0' : '/'));
		any |= !block->lazy;
	}
	return any;
}

/* Printing comes last, so that no reader can hold up or cut short the revocation. */
static int render_and_print(const json_t *config, const char *name, const char *only)
{
	struct err err;
	json_t *picked = config_pick_task(config, name, &err);
	struct task_spec *spec = picked ? task_spec_decode(picked, &err) : NULL;
	AUTO_BUF struct buf out = { 0 };
	const struct task *task;
	bool complete;
	int signal;

	if (!spec)
		return command_fail(EXIT_USAGE, &err);
	if (!select_blocks(spec, only)) {
		err_set(&err, "task %s has no file %s", spec->name, only);
		task_spec_free(spec);
		return command_fail(EXIT_USAGE, &err);
	}
	task = preview_open(config, spec, &err);
	if (!task)
		return command_fail(EXIT_FAILURE, &err);
	signal = preview_wait();
	complete = !signal && check_files(task) && collect(task, only, &out);
	lists_remember_config(command_state_dir(), config);
	preview_close();
	if (!complete)
		return signal ? 128 + signal : EXIT_FAILURE;
	if (file_write_all(STDOUT_FILENO, out.data, out.len) == 0)
		return EXIT_SUCCESS;
	err_sys(&err, "cannot write to standard output");
	return command_fail(EXIT_FAILURE, &err);
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "task", required_argument, NULL, 't' },
		{ 0 },
	};
	AUTO_JSON json_t *config = NULL;
	AUTO_FREE char *only = NULL;
	const char *name = NULL;
	struct err err;

	while (command_option(argc, argv, NULL, options) != -1)
		name = optarg;
	if (!command_config_paths().count || optind + 1 < argc)
		return command_usage("name the configuration with -c, and at most one destination");
	if (optind < argc)
		only = config_destination(argv[optind]);

	config = command_load_config(true, &err);
	if (!config)
		return command_fail(EXIT_USAGE, &err);
	return render_and_print(config, name, only);
}

const struct command cmd_render = {
	.name = "render",
	.summary = "Print what a task would get, without a mount",
	.help = "Usage: leasefs render -c FILE [--task NAME] [DESTINATION]\n\n"
		"Prints each of the task's files under its name, then its variables. With\n"
		"DESTINATION, prints exactly the bytes of that file, which may be .leasefs/env.\n"
		"What it minted is revoked first. If a secret is lacking it prints nothing.\n\n"
		"  -c, --config FILE  a file or a directory of them; may be repeated\n"
		"      --task NAME    which task, if there are several\n\n"
		"Example:\n"
		"  leasefs render -c web.hcl secrets/app.env\n",
	.takes_config = true,
	.run = run,
};
