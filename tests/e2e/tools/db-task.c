/*
 * db-task LOG: a task that logs in to PostgreSQL five times a second, with the PG* variables of its
 * environment. It appends "EVENT USER PID MILLISECONDS [REASON]" to LOG ("-" is standard output),
 * where EVENT is start, ok or failed.
 */
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void record(FILE *log, const char *event, const char *reason)
{
	const char *user = getenv("PGUSER");
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	fprintf(log, "%s %s %d %lld%s%.*s\n", event, user && *user ? user : "-", getpid(),
		now.tv_sec * 1000LL + now.tv_nsec / 1000000, *reason ? " " : "",
		(int)strcspn(reason, "\n"), reason);
	fflush(log);
}

int main(int argc, char **argv)
{
	FILE *log;

	if (argc != 2) {
		fputs("usage: db-task LOG\n", stderr);
		return 2;
	}
	log = strcmp(argv[1], "-") == 0 ? stdout : fopen(argv[1], "a");
	if (!log) {
		perror(argv[1]);
		return 1;
	}
	record(log, "start", "");
	for (;;) {
		PGconn *connection = PQconnectdb("");

		if (PQstatus(connection) == CONNECTION_OK)
			record(log, "ok", "");
		else
			record(log, "failed", PQerrorMessage(connection));
		PQfinish(connection);
		usleep(200 * 1000);
	}
}
