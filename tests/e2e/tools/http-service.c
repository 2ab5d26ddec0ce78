/*
 * http-service [OPTIONS] LOG: answers each request with "VALUE PID", and with 200 if its credential
 * works or else 503. It takes the sockets of LISTEN_FDS. On SIGTERM it finishes its request.
 *
 *   -l HOST:PORT  where to listen if it is given no socket
 *   -v NAME       the variable that has VALUE (PGUSER)
 *   -f FILE       the credential works while VALUE is a line of FILE
 *   -d            it works while PostgreSQL takes the PG* variables; tried at most 5 times a second
 *   -s MS         the start takes so long
 *   -g FILE       the start lasts as long as FILE exists
 *   -x            exit with 3 after the start if the credential does not work
 *   -n            say READY=1 after the start if it does
 *
 * It appends "EVENT VALUE PID MILLISECONDS [PATH]" to LOG ("-" is standard output), as db-task
 * does. EVENT is start, serving or stop; and for a request, ok or failed.
 */
#include "backend/base/address.h"
#include "backend/base/clock.h"
#include "backend/base/file.h"

#include <err.h>
#include <libpq-fe.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/un.h>
#include <unistd.h>

#define LOGIN_LASTS_MS 200
#define MOST_SOCKETS 8

static struct {
	const char *address, *variable, *file, *gate;
	bool database, exits, notifies;
	long start_ms;
} options = { .variable = "PGUSER" };
static const char *value;
static FILE *log_file;

static void record(const char *event, const char *path)
{
	fprintf(log_file, "%s %s %d %lld%s%.*s\n", event, value, getpid(), (long long)clock_wall(),
		*path ? " " : "", (int)strcspn(path, " \r\n"), path);
	fflush(log_file);
}

static bool can_log_in(void)
{
	static msec_t good_until;
	PGconn *connection;
	bool worked;

	if (clock_now() < good_until)
		return true;
	connection = PQconnectdb("");
	worked = PQstatus(connection) == CONNECTION_OK;
	PQfinish(connection);
	good_until = worked ? clock_now() + LOGIN_LASTS_MS : 0;
	return worked;
}

static bool is_listed(void)
{
	AUTO_BUF struct buf lines = { 0 };
	struct err err;

	if (file_read(options.file, 65536, &lines, &err) < 0)
		return false;
	for (char *rest = lines.data, *line; (line = strsep(&rest, "\n"));)
		if (streq(line, value))
			return true;
	return false;
}

static bool works(void)
{
	return (!options.file || is_listed()) && (!options.database || can_log_in());
}

static void answer(int listener)
{
	AUTO_CLOSE int fd = accept(listener, NULL, NULL);
	AUTO_FREE char *body = xasprintf("%s %d\n", value, getpid());
	const struct timeval patience = { .tv_sec = 2 };
	char request[4096] = "";
	ssize_t got;
	bool good;

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	for (size_t len = 0; !strstr(request, "\r\n\r\n"); len += (size_t)got)
		if ((got = read(fd, request + len, sizeof(request) - 1 - len)) <= 0)
			return;
	good = works();
	record(good ? "ok" : "failed", request + strcspn(request, "/"));
	dprintf(fd, "HTTP/1.1 %s\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
		good ? "200 OK" : "503 Service Unavailable", strlen(body), body);
}

static long number_in(const char *variable)
{
	const char *text = getenv(variable);

	return text ? strtol(text, NULL, 10) : 0;
}

static nfds_t take_sockets(struct pollfd *sockets)
{
	long given = number_in("LISTEN_PID") == getpid() ? number_in("LISTEN_FDS") : 0;
	struct address address;
	struct err error;

	if (given < 0 || given > MOST_SOCKETS)
		errx(1, "too many sockets");
	for (int i = 0; i < given; i++)
		sockets[i] = (struct pollfd){ .fd = 3 + i, .events = POLLIN };
	if (given)
		return (nfds_t)given;
	if (!options.address || address_parse_listen(&address, options.address, &error) < 0)
		errx(1, "no socket was given, and no good address");
	*sockets = (struct pollfd){ socket(address.any.sa_family, SOCK_STREAM, 0), POLLIN, 0 };
	if (setsockopt(sockets->fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(sockets->fd, &address.any, address.len) < 0 || listen(sockets->fd, SOMAXCONN) < 0)
		err(1, "%s", options.address);
	return 1;
}

static void say_ready(void)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
	struct sockaddr_un to = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t len = path ? strlen(path) : 0;

	if (!len || len >= sizeof(to.sun_path))
		errx(1, "no NOTIFY_SOCKET");
	memcpy(to.sun_path, path, len);
	if (*path == '@')
		to.sun_path[0] = '\0';
	if (sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&to,
		   (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len)) < 0)
		err(1, "%s", path);
}

static void read_options(int argc, char **argv)
{
	for (int option; (option = getopt(argc, argv, "l:v:f:ds:g:xn")) != -1;) {
		if (option == 'l')
			options.address = optarg;
		else if (option == 'v')
			options.variable = optarg;
		else if (option == 'f')
			options.file = optarg;
		else if (option == 'd')
			options.database = true;
		else if (option == 's')
			options.start_ms = strtol(optarg, NULL, 10);
		else if (option == 'g')
			options.gate = optarg;
		else if (option == 'x')
			options.exits = true;
		else if (option == 'n')
			options.notifies = true;
		else
			exit(2);
	}
	if (optind != argc - 1)
		errx(2, "usage: http-service [OPTIONS] LOG");
	log_file = streq(argv[optind], "-") ? stdout : fopen(argv[optind], "a");
	if (!log_file)
		err(1, "%s", argv[optind]);
}

int main(int argc, char **argv)
{
	struct pollfd events[1 + MOST_SOCKETS];
	sigset_t stop;
	nfds_t count;

	read_options(argc, argv);
	value = getenv(options.variable);
	value = value && *value ? value : "-";
	signal(SIGPIPE, SIG_IGN);
	record("start", "");
	poll(NULL, 0, (int)options.start_ms);
	while (options.gate && access(options.gate, F_OK) == 0)
		poll(NULL, 0, 10);
	if (options.exits && !works())
		return 3;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	count = 1 + take_sockets(events + 1);
	events[0] = (struct pollfd){ .fd = signalfd(-1, &stop, 0), .events = POLLIN };
	record("serving", "");
	if (options.notifies && works())
		say_ready();
	while (poll(events, count, -1) > 0 && !events[0].revents)
		for (nfds_t i = 1; i < count; i++)
			if (events[i].revents)
				answer(events[i].fd);
	record("stop", "");
	return 0;
}
