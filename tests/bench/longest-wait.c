/*
 * longest-wait FILE COMMAND...: opens, reads and closes FILE back to back for as long as COMMAND
 * runs, and prints the milliseconds of the longest round. COMMAND's output goes to ours for errors.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int argc, char **argv)
{
	pid_t child = argc > 2 ? fork() : -1;
	double longest = 0;
	int status = 1;

	if (child < 0) {
		fputs("usage: longest-wait FILE COMMAND...\n", stderr);
		return 2;
	}
	if (child == 0) {
		dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp(argv[2], argv + 2);
		perror(argv[2]);
		_exit(127);
	}
	do {
		double start = now_ms(), took;
		int fd = open(argv[1], O_RDONLY | O_CLOEXEC);
		char bytes[4096];

		if (fd < 0 || read(fd, bytes, sizeof(bytes)) <= 0 || close(fd) < 0) {
			perror(argv[1]);
			return 1;
		}
		took = now_ms() - start;
		longest = took > longest ? took : longest;
	} while (waitpid(child, &status, WNOHANG) == 0);
	printf("%.3f\n", longest);
	return status != 0;
}
