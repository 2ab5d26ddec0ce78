/*
 * time-reads mean COUNT FILE, or time-reads p99 COUNT FILE OTHER: opens, reads and closes a file
 * that many times, and prints microseconds. The mean is of reads back to back. For the 99th
 * percentile they come a millisecond apart, as a task's would, so that the reader takes no core
 * from what it is measuring. The two files take turns, so that the machine's own pauses fall on
 * both.
 *
 * time-reads longest FILE: reads it a millisecond apart until standard input ends, and prints the
 * microseconds of the slowest. With a COMMAND after FILE, it reads back to back for as long as that
 * runs, with its output on ours for errors.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MOST_SAMPLES 100000

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void read_once(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char bytes[4096];

	if (fd < 0 || read(fd, bytes, sizeof(bytes)) <= 0 || close(fd) < 0) {
		perror(path);
		exit(1);
	}
}

static double mean(const char *path, size_t count)
{
	double start = now_us();

	for (size_t i = 0; i < count; i++)
		read_once(path);
	return (now_us() - start) / (double)count;
}

static int compare(const void *left, const void *right)
{
	const double *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static double p99(double *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), compare);
	return samples[count * 99 / 100];
}

static void print_percentiles(char *const paths[2], size_t count)
{
	static double samples[2][MOST_SAMPLES];

	for (size_t i = 0; i < 2 * count; i++) {
		usleep(1000);
		samples[i % 2][i / 2] = mean(paths[i % 2], 1);
	}
	printf("%.3f %.3f\n", p99(samples[0], count), p99(samples[1], count));
}

static bool goes_on(pid_t command, int *status)
{
	return command ? waitpid(command, status, WNOHANG) == 0
		       : poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 1) == 0;
}

static int print_longest(const char *path, char **command)
{
	posix_spawn_file_actions_t actions;
	pid_t child = 0;
	double most = 0;
	int status = 0;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	if (*command &&
	    (errno = posix_spawnp(&child, *command, &actions, NULL, command, environ))) {
		perror(*command);
		return 1;
	}
	while (goes_on(child, &status)) {
		double took = mean(path, 1);

		most = took > most ? took : most;
	}
	printf("%.3f\n", most);
	return status != 0;
}

int main(int argc, char **argv)
{
	bool percentiles = argc > 1 && strcmp(argv[1], "p99") == 0;
	size_t count = argc == (percentiles ? 5 : 4) ? strtoul(argv[2], NULL, 10) : 0;

	if (argc >= 3 && strcmp(argv[1], "longest") == 0)
		return print_longest(argv[2], argv + 3);
	if (count == 0 || count > MOST_SAMPLES) {
		fputs("usage: time-reads mean COUNT FILE | p99 COUNT FILE OTHER | longest FILE "
		      "[COMMAND...]\n",
		      stderr);
		return 2;
	}
	for (int i = 3; i < argc; i++)
		read_once(argv[i]);
	if (percentiles)
		print_percentiles(argv + 3, count);
	else
		printf("%.3f\n", mean(argv[3], count));
	return 0;
}
