#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "mount/notify/keep_pid.h"
#include "mount/notify/nomad_log.h"
#include "mount/notify/registration.h"
#include "mount/notify/shared_variables.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
	"Usage: leasefs-notify --dir DIR [--timeout D] [--exec] -- COMMAND...\n"
	"       leasefs-notify --dir DIR [--pid N | --pidfile FILE] [--restart-command CMD]\n"
	"       leasefs-notify --socket SOCKET --spec FILE --at DIR [--timeout D] -- COMMAND...\n"
	"\n"
	"Waits until a task is ready, starts COMMAND with its variables, and restarts or\n"
	"signals it when its secrets change. It also makes the task's links and copies,\n"
	"and runs its scripts and validators; with no COMMAND and no pid, only that.\n"
	"\n"
	"  --dir DIR              the task's directory\n"
	"  --timeout D            how long to wait; the default is the task's startup_timeout\n"
	"  --exec                 run COMMAND once, in the notifier's place\n"
	"  --keep-pid             COMMAND gets this pid, and is ended instead of restarted\n"
	"  --expand               replace ${leasefs:NAME} in COMMAND's words at each start\n"
	"  --lookup DIR[:DIR]...  look for COMMAND there first, and make it executable\n"
	"  --share-variables      for leasefs-runtime, which gives them to each exec\n"
	"  --pid N                act on a process that something else started\n"
	"  --pidfile FILE         the same, with the pid read at each change\n"
	"  --restart-command CMD  the shell command that restarts that process\n"
	"  --socket SOCKET        from inside a sandbox: the daemon's sandbox_socket\n"
	"  --spec FILE            the task to register there\n"
	"  --at DIR               where to have its directory mounted\n"
	"\n"
	"Example:\n"
	"  leasefs-notify --dir /run/leasefs/web -- ./server\n";

static const struct option options[] = {
	{ "dir", required_argument, NULL, 'd' },
	{ "timeout", required_argument, NULL, 't' },
	{ "exec", no_argument, NULL, 'x' },
	{ "keep-pid", no_argument, NULL, 'k' },
	{ "expand", no_argument, NULL, 'e' },
	{ "lookup", required_argument, NULL, 'l' },
	{ "share-variables", no_argument, NULL, 'V' },
	{ "pid", required_argument, NULL, 'p' },
	{ "pidfile", required_argument, NULL, 'f' },
	{ "restart-command", required_argument, NULL, 'r' },
	{ "socket", required_argument, NULL, 's' },
	{ "spec", required_argument, NULL, 'c' },
	{ "at", required_argument, NULL, 'a' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'v' },
	{ 0 },
};

static const char *socket_path, *spec_path, *mount_point;

static _Noreturn PRINTF(1, 2) void usage(const char *format, ...)
{
	char problem[512];
	va_list args;

	va_start(args, format);
	vsnprintf(problem, sizeof(problem), format, args);
	va_end(args);
	log_error("%s; see `leasefs-notify --help`", problem);
	exit(NOTIFY_EXIT_USAGE);
}

static pid_t parse_pid(const char *text)
{
	char *end;
	long pid = strtol(text, &end, 10);

	if (*end || pid <= 0 || pid > INT_MAX)
		usage("--pid takes a process id, not \"%s\"", text);
	return (pid_t)pid;
}

static void take_option(struct notify_command *command, int option, const char *word)
{
	switch (option) {
	case 'd':
		command->dir = optarg;
		break;
	case 't':
		if (!clock_parse_duration(optarg, &command->timeout_ms) || !command->timeout_ms)
			usage("--timeout takes a duration such as 30s, not \"%s\"", optarg);
		break;
	case 'x':
		command->exec = true;
		return;
	case 'k':
		command->keep_pid = true;
		return;
	case 'e':
		command->expand = true;
		return;
	case 'V':
		command->share_variables = true;
		return;
	case 'l':
		command->lookup = optarg;
		break;
	case 'p':
		command->pid = parse_pid(optarg);
		break;
	case 'f':
		command->pidfile = optarg;
		break;
	case 'r':
		command->restart_command = optarg;
		break;
	case 's':
		socket_path = optarg;
		break;
	case 'c':
		spec_path = optarg;
		break;
	case 'a':
		mount_point = optarg;
		break;
	case 'h':
	case 'v':
		fputs(option == 'h' ? help : "leasefs-notify " LEASEFS_VERSION "\n", stdout);
		exit(log_output_was_written() ? EXIT_SUCCESS : NOTIFY_EXIT_FAILURE);
	case ':':
		usage("%s needs a value", word);
	default:
		usage("unknown option \"%.*s\"", (int)strcspn(word, "="), word);
	}
	if (!*optarg)
		usage("%s needs a value", word);
}

static void check_usage(const struct notify_command *command)
{
	bool registers = socket_path || spec_path || mount_point;

	if (registers == !!command->dir)
		usage("give either --dir, or --socket with --spec and --at");
	if (registers && !(socket_path && spec_path && mount_point && command->argv))
		usage("--socket, --spec, --at and a command go together");
	if (!!command->argv + !!command->pid + !!command->pidfile > 1)
		usage("give exactly one of a command, --pid and --pidfile, or none");
	if (!command->argv &&
	    (command->exec || command->keep_pid || command->expand || command->lookup))
		usage("--exec, --keep-pid, --expand and --lookup go with a command");
	if (command->exec && command->keep_pid)
		usage("give --exec or --keep-pid, not both");
	if (command->exec && registers)
		usage("--exec goes with --dir: a task that registers lasts only while its notifier "
		      "does");
	if (!command->pid && !command->pidfile && command->restart_command)
		usage("--restart-command goes with --pid or --pidfile");
}

static int run(struct notify_command *command)
{
	struct err err;
	int failure;

	if (command->keep_pid && keep_pid_split(command, &err) < 0) {
		log_error("%s", err.text);
		return NOTIFY_EXIT_FAILURE;
	}
	if (socket_path && (failure = registration_setup(command, socket_path, spec_path, &err))) {
		log_error("%s", err.text);
		return failure;
	}
	return notify_run_command(command);
}

/* The runtime holds the container's start back until there are variables, even none. */
static int run_in_container(struct notify_command *command)
{
	int64_t logged = nomad_log_size();
	int code = run(command);

	if (!shared_variables_exist() &&
	    (code == NOTIFY_EXIT_FAILURE || code == NOTIFY_EXIT_USAGE) && logged >= 0) {
		shared_variables_put(&(struct buf){ 0 }, command->dir);
		nomad_log_await(logged);
	}
	return code;
}

int main(int argc, char **argv)
{
	struct notify_command command = { .environment = environ };
	AUTO_FREE char *dir = NULL;

	harden_process();
	log_set_program("leasefs-notify");
	log_set_pace(LOG_IN_STEP);
	for (int at = 1, option; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
	     at = optind)
		take_option(&command, option, argv[at]);
	command.argv = optind < argc ? argv + optind : NULL;
	check_usage(&command);
	command.dir = dir = file_absolute(mount_point ? mount_point : command.dir);
	return notify_exit(command.share_variables ? run_in_container(&command) : run(&command));
}
