/*
 * stopwatch LIST COMMAND...: starts COMMAND, and prints the milliseconds until every file named in
 * LIST has given at least a byte, and COMMAND's pid. COMMAND runs on, with its output on ours for
 * errors.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_MS 300000

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool has_bytes(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char byte;
	bool got = fd >= 0 && read(fd, &byte, 1) == 1;

	if (fd >= 0)
		close(fd);
	return got;
}

int main(int argc, char **argv)
{
	FILE *list = argc > 2 ? fopen(argv[1], "re") : NULL;
	double start = now_ms();
	char path[4096];
	pid_t child = list ? fork() : -1;

	if (child < 0) {
		fputs("usage: stopwatch LIST COMMAND...\n", stderr);
		return 2;
	}
	if (child == 0) {
		dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp(argv[2], argv + 2);
		perror(argv[2]);
		_exit(127);
	}
	while (fgets(path, sizeof(path), list)) {
		path[strcspn(path, "\n")] = '\0';
		while (!has_bytes(path)) {
			if (waitpid(child, NULL, WNOHANG) != 0 || now_ms() - start > PATIENCE_MS) {
				fprintf(stderr, "stopwatch: %s never appeared\n", path);
				return 1;
			}
			usleep(500);
		}
	}
	printf("%.2f %d\n", now_ms() - start, child);
	return 0;
}
