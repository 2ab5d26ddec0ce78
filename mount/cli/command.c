#include "mount/cli/command.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/config/config.h"

#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OPTION_STATE_DIR = 0x1000, MOST_OPTIONS = 16 };

static const struct command *running;
static char *state_dir;
static struct command_paths config_paths;

int command_run(const struct command *command, int argc, char **argv)
{
	int code;

	running = command;
	optind = 0;
	code = command->run(argc, argv);
	return log_output_was_written() || code ? code : EXIT_FAILURE;
}

int command_print(const char *text)
{
	fputs(text, stdout);
	return log_output_was_written() ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* An option's value may be a secret, so only its name is repeated. */
static void refuse_option(const char *problem, const char *word)
{
	if (str_after(word, "--") || !optopt)
		exit(command_usage("%s %.*s", problem, (int)strcspn(word, "="), word));
	exit(command_usage("%s -%c", problem, optopt));
}

/* An unset shell variable gives one, and as a path it would mean the working directory. */
static void refuse_empty_value(char **argv)
{
	const char *word = *argv[optind - 1] ? argv[optind - 1] : argv[optind - 2];

	exit(command_usage("a value must follow %.*s", (int)strcspn(word, "="), word));
}

int command_option(int argc, char **argv, const char *letters, const struct option *options)
{
	struct option all[MOST_OPTIONS + 4] = {
		{ "state-dir", required_argument, NULL, OPTION_STATE_DIR },
		{ "help", no_argument, NULL, 'h' },
		{ "config", required_argument, NULL, 'c' },
	};
	size_t count = running->takes_config ? 3 : 2;
	bool in_order = letters && letters[0] == '+';
	AUTO_FREE char *all_letters =
		xasprintf("%s:h%s%s", in_order ? "+" : "", running->takes_config ? "c:" : "",
			  letters ? letters + in_order : "");

	for (size_t i = 0; options && options[i].name && i < MOST_OPTIONS; i++)
		all[count++] = options[i];
	all[count] = (struct option){ 0 };
	for (;;) {
		int option = getopt_long(argc, argv, all_letters, all, NULL);

		if (option == 'h')
			exit(command_print(running->help));
		if (option == '?' || option == ':')
			refuse_option(option == '?' ? "unknown option" : "a value must follow",
				      argv[optind - 1]);
		if (option != -1 && optarg && !*optarg)
			refuse_empty_value(argv);
		if (option == OPTION_STATE_DIR)
			command_set_state_dir(optarg);
		else if (option == 'c' && running->takes_config)
			*PUSH(config_paths.at, config_paths.count) = optarg;
		else
			return option;
	}
}

struct command_paths command_config_paths(void)
{
	return config_paths;
}

json_t *command_load_config(bool tasks_see_environment, struct err *err)
{
	const struct config_context context = { environ, tasks_see_environment };

	return config_load(config_paths.at, config_paths.count, &context, err);
}

void command_set_state_dir(const char *path)
{
	free(state_dir);
	state_dir = file_absolute(path);
}

static char *default_state_dir(void)
{
	const char *named = getenv("LEASEFS_STATE_DIR"), *xdg = getenv("XDG_STATE_HOME");
	const char *home = getenv("HOME");
	const struct passwd *account;

	if (named && *named)
		return file_absolute(named);
	if (geteuid() == 0)
		return xstrdup("/var/lib/leasefs");
	if (xdg && *xdg == '/')
		return xasprintf("%s/leasefs", xdg);
	if ((!home || *home != '/') && (account = getpwuid(geteuid())))
		home = account->pw_dir;
	return xasprintf("%s/.local/state/leasefs", home ? home : "");
}

const char *command_state_dir(void)
{
	if (!state_dir)
		state_dir = default_state_dir();
	return state_dir;
}

int command_usage(const char *format, ...)
{
	char problem[512];
	va_list args;

	va_start(args, format);
	vsnprintf(problem, sizeof(problem), format, args);
	va_end(args);
	log_error("%s; see `leasefs %s --help`", problem, running->name);
	return EXIT_USAGE;
}

int command_fail(int code, const struct err *err)
{
	log_error("%s", err->text);
	return code;
}
