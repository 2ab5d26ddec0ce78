/*
 * stalled-log pipe|socket|terminal PIDFILE COMMAND...: becomes COMMAND, with a standard error of
 * that kind which takes nothing. On SIGUSR1, the process in PIDFILE starts to copy it to standard
 * output.
 */
#include "backend/base/mem.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static int make_stalled(const char *kind, int ends[2])
{
	if (streq(kind, "terminal"))
		return openpty(&ends[0], &ends[1], NULL, NULL, NULL) < 0 ? -1
									 : tcflow(ends[1], TCOOFF);
	if (streq(kind, "pipe") ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		return -1;
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	while (write(ends[1], "", 1) == 1)
		continue;
	return fcntl(ends[1], F_SETFL, 0);
}

static int read_when_told(const int ends[2], const char *pidfile)
{
	FILE *file = fopen(pidfile, "we");
	sigset_t told;
	char byte;

	sigemptyset(&told);
	sigaddset(&told, SIGUSR1);
	sigprocmask(SIG_BLOCK, &told, NULL);
	if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file) != 0)
		return 1;
	sigwaitinfo(&told, NULL);
	tcflow(ends[1], TCOON);
	close(ends[1]);
	while (read(ends[0], &byte, 1) == 1)
		if (byte && write(STDOUT_FILENO, &byte, 1) < 0)
			return 1;
	return 0;
}

int main(int argc, char **argv)
{
	int ends[2];

	if (argc < 4 || make_stalled(argv[1], ends) < 0)
		return 2;
	if (fork() == 0)
		return read_when_told(ends, argv[2]);
	dup2(ends[1], STDERR_FILENO);
	close(ends[0]);
	close(ends[1]);
	execvp(argv[3], argv + 3);
	return 127;
}
