/* A subcommand of leasefs: one file each, and a row in main.c. */
#pragma once

#include "backend/base/json.h"

#include <getopt.h>

enum { EXIT_USAGE = 2, EXIT_OWN_FAILURE = 125 };

struct command {
	const char *name;
	const char *summary; /* one line, for the list */
	const char *help;    /* usage, options and an example, for --help */
	bool takes_config;   /* -c, which command_option() collects */
	/* argv[0] is the command's name. Returns the exit code. */
	int (*run)(int argc, char **argv);
};

extern const struct command cmd_attach, cmd_check, cmd_convert, cmd_doctor, cmd_inject, cmd_keyring,
	cmd_mount, cmd_refresh, cmd_reload, cmd_render, cmd_rotate, cmd_run, cmd_status, cmd_store,
	cmd_task, cmd_unmount, cmd_upgrade, cmd_wait;

/* Makes `command` the one that the calls below speak for, and runs it. */
int command_run(const struct command *command, int argc, char **argv);
/* Prints `text`, and returns the exit code that says whether all output was written. */
int command_print(const char *text);

/*
 * getopt_long() for a command's own options, which may be NULL. It takes care of --state-dir, -c
 * and --help, and exits with EXIT_USAGE on a bad option or an empty value. Returns -1 at the end,
 * with operands at optind.
 */
int command_option(int argc, char **argv, const char *letters, const struct option *options);

struct command_paths {
	const char **at;
	size_t count;
};

/* What each -c named, in order. */
struct command_paths command_config_paths(void);
/* config_load() on those, with this process's environment. */
json_t *command_load_config(bool tasks_see_environment, struct err *err);

/* Absolute: from --state-dir, LEASEFS_STATE_DIR or the default. */
const char *command_state_dir(void);
void command_set_state_dir(const char *path);

/* Print the message, and return EXIT_USAGE or `code`. */
int command_usage(const char *format, ...) PRINTF(1, 2);
int command_fail(int code, const struct err *err);
