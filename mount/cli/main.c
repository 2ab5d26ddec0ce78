#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "mount/cli/command.h"
#include "mount/start/daemon.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command *const commands[] = {
	&cmd_run,    &cmd_mount,  &cmd_unmount, &cmd_reload,  &cmd_upgrade, &cmd_task,
	&cmd_status, &cmd_wait,   &cmd_refresh, &cmd_rotate,  &cmd_attach,  &cmd_check,
	&cmd_render, &cmd_doctor, &cmd_inject,  &cmd_convert, &cmd_store,   &cmd_keyring,
};

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(commands); i++)
		if (streq(commands[i]->name, name))
			return commands[i];
	return NULL;
}

static int print_help(const char *topic)
{
	for (size_t i = 0; i < ARRAY_LEN(commands); i++)
		if (streq(commands[i]->name, topic))
			return command_print(commands[i]->help);
	puts("Usage: leasefs [--state-dir DIR] COMMAND [OPTION]...\n\n"
	     "A filesystem of lease-backed secrets.\n\nCommands:");
	for (size_t i = 0; i < ARRAY_LEN(commands); i++)
		printf("  %-9s %s\n", commands[i]->name, commands[i]->summary);
	return command_print(
		"\nWithout a command, leasefs shows the status.\n"
		"`leasefs COMMAND --help` gives a command's options and an example.\n");
}

/* Or the first file that is opened would be taken for a standard stream. */
static void fill_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			exit(EXIT_FAILURE);
}

static void do_nothing(int signal UNUSED)
{
}

/* A write past `ulimit -f` then fails with a cause. Unlike SIG_IGN, no command inherits a handler.
 */
static void survive_file_size_limit(void)
{
	if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
		signal(SIGXFSZ, SIG_IGN);
}

/* The one option that may come before the command. Returns how many words it took. */
static int take_state_dir(char **words)
{
	bool apart = streq(words[0], "--state-dir");
	const char *path = apart ? words[1] : str_after(words[0], "--state-dir=");

	if (!apart && !path)
		return 0;
	if (!path || !*path) {
		log_error("a value must follow --state-dir; see `leasefs --help`");
		exit(EXIT_USAGE);
	}
	command_set_state_dir(path);
	return apart ? 2 : 1;
}

int main(int argc, char **argv)
{
	static char status_name[] = "status", *status_argv[] = { status_name, NULL };
	const struct command *command;
	int at = 1;

	harden_process();
	fill_standard_streams();
	survive_file_size_limit();
	if (sodium_init() < 0) {
		log_error("cannot initialise libsodium");
		return EXIT_FAILURE;
	}
	daemon_main_hook(argv);
	if (at < argc)
		at += take_state_dir(argv + at);
	if (at >= argc)
		return command_run(&cmd_status, 1, status_argv);
	if (streq(argv[at], "--help") || streq(argv[at], "-h") || streq(argv[at], "help"))
		return print_help(argv[at + 1]);
	if (streq(argv[at], "--version") || streq(argv[at], "version"))
		return command_print("leasefs " LEASEFS_VERSION "\n");
	command = find_command(argv[at]);
	if (!command) {
		log_error("unknown command \"%.*s\"; see `leasefs --help`",
			  (int)strcspn(argv[at], "="), argv[at]);
		return EXIT_USAGE;
	}
	if (command == &cmd_run || command == &cmd_mount)
		log_set_pace(LOG_IN_STEP);
	return command_run(command, argc - at, argv + at);
}
