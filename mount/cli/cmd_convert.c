#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "mount/cli/command.h"
#include "mount/convert/convert.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Many times any that a person keeps. */
#define LARGEST_INPUT MIB

static int read_source(const char *path, struct buf *out, struct err *err)
{
	return path_read(path, LIMIT_CONFIG_BYTES, out, err);
}

static int convert(const char *path, const char *task)
{
	bool is_piped = streq(path, "-");
	const struct convert_options options = { is_piped ? "standard input" : path, task,
						 read_source, stat };
	AUTO_BUF struct buf text = { 0 }, config = { 0 }, report = { 0 };
	struct convert_result result = { 0 };
	struct err err;
	bool failed =
		(is_piped ? file_read_fd(STDIN_FILENO, options.file, LARGEST_INPUT, &text, &err)
			  : path_read(path, LARGEST_INPUT, &text, &err)) < 0 ||
		convert_config(buf_str(&text), text.len, &options, &result, &err) < 0;

	config = result.config;
	report = result.report;
	if (failed)
		return command_fail(EXIT_USAGE, &err);
	for (size_t at = 0; at < report.len; at += strlen(report.data + at) + 1)
		log_info("%s", report.data + at);
	fputs(buf_str(&config), stdout);
	if (!result.moved) {
		log_error("%s has no template or sink that can move, so there is nothing to start",
			  options.file);
		return EXIT_FAILURE;
	}
	log_info("moved %zu of %zu templates and sinks; the output begins with what to start",
		 result.moved, result.moved + result.left);
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "task", required_argument, NULL, 't' },
		{ 0 },
	};
	const char *task = NULL;

	while (command_option(argc, argv, NULL, options) != -1)
		task = optarg;
	if (optind != argc - 1)
		return command_usage("convert takes one file, or - for standard input");
	if (task && !convert_is_task_name(task))
		return command_usage(
			"--task takes up to 64 letters, digits, _ and -, with no - first");
	return convert(argv[optind], task);
}

const struct command cmd_convert = {
	.name = "convert",
	.summary = "Translate a configuration of Vault Agent or consul-template",
	.help = "Usage: leasefs convert [--task NAME] FILE\n\n"
		"Prints the leasefs configuration for FILE, which is HCL or JSON, or - for "
		"standard\n"
		"input. It begins with what to start. What cannot move is a comment in place, and\n"
		"a line on standard error. No server is asked, and nothing is changed.\n\n"
		"      --task NAME  the task's name; the default is the file's\n\n"
		"Example:\n"
		"  leasefs convert /etc/vault.d/agent.hcl > agent.leasefs.hcl\n",
	.run = run,
};
