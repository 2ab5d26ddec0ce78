#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/text.h"
#include "mount/cli/command.h"
#include "mount/inject/inject.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PIPELINE "nomad job run -output JOB.nomad.hcl | leasefs inject | nomad job run -json -"

static int refuse_input(const struct err *err)
{
	log_error("%s", err->text);
	log_error("the pipeline is: " PIPELINE);
	return EXIT_USAGE;
}

static int convert(const struct inject_options *options, bool strict)
{
	struct inject_result result = { 0 };
	AUTO_BUF struct buf text = { 0 }, job = { 0 }, report = { 0 };
	struct err err;

	if (isatty(STDIN_FILENO)) {
		err_set(&err, "inject reads a job's JSON on standard input");
		return refuse_input(&err);
	}
	if (file_read_fd(STDIN_FILENO, "standard input", LIMIT_CONFIG_BYTES, &text, &err) < 0 ||
	    inject(buf_str(&text), text.len, options, &result, &err) < 0)
		return refuse_input(&err);
	job = result.job;
	report = result.report;
	for (size_t at = 0; at < report.len; at += strlen(report.data + at) + 1)
		log_info("%s", report.data + at);
	if (strict && result.left) {
		log_error("--strict: %zu template%s that may use a secret cannot move", result.left,
			  text_plural(result.left));
		return EXIT_FAILURE;
	}
	fputs(buf_str(&job), stdout);
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	static const struct option flags[] = {
		{ "audience", required_argument, NULL, 'a' },
		{ "auth-mount", required_argument, NULL, 'm' },
		{ "keep-vault", no_argument, NULL, 'k' },
		{ "leave", required_argument, NULL, 'l' },
		{ "strict", no_argument, NULL, 's' },
		{ 0 },
	};
	AUTO_FREE const char **left_tasks = xcalloc((size_t)argc, sizeof(*left_tasks));
	struct inject_options options = { "vault.io", "jwt-nomad", .left_tasks = left_tasks };
	bool strict = false;

	for (int flag; (flag = command_option(argc, argv, NULL, flags)) != -1;) {
		if (flag == 'a')
			options.audience = optarg;
		else if (flag == 'm')
			options.auth_mount = optarg;
		else if (flag == 'l')
			left_tasks[options.left_task_count++] = optarg;
		options.keep_vault |= flag == 'k';
		strict |= flag == 's';
	}
	if (optind < argc)
		return command_usage("inject takes no file; the pipeline is: " PIPELINE);
	if (!text_is_printable(options.audience) || !text_is_printable(options.auth_mount))
		return command_usage("--audience and --auth-mount each take one line of text");
	return convert(&options, strict);
}

const struct command cmd_inject = {
	.name = "inject",
	.summary = "Move a Nomad job's secret-using templates to leasefs",
	.help = "Usage: leasefs inject [--audience A] [--auth-mount M] [--keep-vault]\n"
		"                      [--leave TASK]... [--strict]\n\n"
		"Reads a Nomad job's JSON, and prints the same job on leasefs, without asking any\n"
		"server. Standard error says of each template that it moved, or why not.\n\n"
		"      --audience A    of the task's identity for Vault; the default is vault.io\n"
		"      --auth-mount M  where Vault takes that identity; the default is jwt-nomad\n"
		"      --keep-vault    keep the vault block, for a role that binds vault_role\n"
		"      --leave TASK    leave the tasks of that name as they are\n"
		"      --strict        exit 1, and print no job, if one that uses a secret "
		"stays\n\n"
		"Example:\n"
		"  " PIPELINE "\n",
	.run = run,
};
