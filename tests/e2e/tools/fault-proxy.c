/*
 * fault-proxy PORT UPSTREAM_PORT ANSWER_FILE: an HTTP proxy on loopback for the faults that a real
 * server cannot be made to show. PORT may be the path of a socket. It prints "METHOD TARGET" and
 * whether there was a token for each request, and "connected" for each connection.
 *
 * While ANSWER_FILE exists, its first line is an action and an optional part of the targets that it
 * is for. The action "answer" sends the rest of the file, as a whole response, and forwards
 * nothing. "lose" forwards the request, then closes the connection instead of passing on the
 * reply. "delay" forwards it after as many milliseconds as the second line says.
 */
#include "backend/base/file.h"
#include "backend/base/limits.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

static struct sockaddr_in loopback(const char *port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons((uint16_t)strtol(port, NULL, 10)),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
}

static bool read_more(int fd, struct buf *into)
{
	ssize_t got = read(fd, buf_reserve(into, 65536), 65536);

	buf_commit(into, got > 0 ? (size_t)got : 0);
	return got > 0;
}

static bool read_request(int client, struct buf *request)
{
	const char *end, *length;
	size_t total;

	while (!(end = strstr(buf_str(request), "\r\n\r\n")))
		if (!read_more(client, request))
			return false;
	length = strcasestr(buf_str(request), "\r\nContent-Length:");
	total = (size_t)(end + 4 - request->data) + (length ? strtoul(length + 17, NULL, 10) : 0);
	while (request->len < total)
		if (!read_more(client, request))
			return false;
	return true;
}

/* Passes on the reply, until the client has more to say. False if either side has gone. */
static bool relay(int client, int upstream, bool lose)
{
	struct pollfd fds[] = { { upstream, POLLIN, 0 }, { client, POLLIN, 0 } };

	while (poll(fds, ARRAY_LEN(fds), -1) > 0 && !fds[1].revents) {
		AUTO_BUF struct buf part = { 0 };

		if (!read_more(upstream, &part) || lose ||
		    file_write_all(client, part.data, part.len) < 0)
			return false;
	}
	return true;
}

static bool serve_request(int client, const char *upstream_port, const char *answer_file)
{
	AUTO_BUF struct buf request = { 0 }, answer = { 0 };
	AUTO_CLOSE int upstream = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address = loopback(upstream_port);
	char method[16] = "", target[1024] = "", action[16] = "", part[256] = "";
	struct err err;

	if (!read_request(client, &request))
		return false;
	sscanf(buf_str(&request), "%15s %1023s", method, target);
	dprintf(STDOUT_FILENO, "%s %s %s\n", method, target,
		strcasestr(buf_str(&request), "-Token: ") ? "with-token" : "no-token");
	if (file_read(answer_file, 64 * MIB, &answer, &err) == 0)
		sscanf(buf_str(&answer), "%15s%*[ ]%255[^\n]", action, part);
	if (!strstr(target, part))
		action[0] = '\0';
	if (*action)
		buf_consume(&answer, strcspn(buf_str(&answer), "\n") + 1);
	if (streq(action, "delay"))
		poll(NULL, 0, (int)strtol(buf_str(&answer), NULL, 10));
	if (streq(action, "answer")) {
		file_write_all(client, answer.data, answer.len);
		return false;
	}
	return connect(upstream, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	       file_write_all(upstream, request.data, request.len) == 0 &&
	       relay(client, upstream, streq(action, "lose"));
}

static int listen_on(const char *place)
{
	struct sockaddr_in tcp = loopback(place);
	struct sockaddr_un local = { .sun_family = AF_UNIX };
	int fd = socket(*place == '/' ? AF_UNIX : AF_INET, SOCK_STREAM, 0), yes = 1;

	snprintf(local.sun_path, sizeof(local.sun_path), "%s", place);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) < 0 ||
	    (*place == '/' ? bind(fd, (struct sockaddr *)&local, sizeof(local))
			   : bind(fd, (struct sockaddr *)&tcp, sizeof(tcp))) < 0 ||
	    listen(fd, 256) < 0)
		return -1;
	return fd;
}

int main(int argc, char **argv)
{
	int listener = argc == 4 ? listen_on(argv[1]) : -1;

	if (listener < 0) {
		perror("usage: fault-proxy PORT UPSTREAM_PORT ANSWER_FILE");
		return 2;
	}
	signal(SIGCHLD, SIG_IGN);
	for (;;) {
		AUTO_CLOSE int client = accept(listener, NULL, NULL);

		if (client >= 0 && fork() == 0) {
			close(listener);
			dprintf(STDOUT_FILENO, "connected\n");
			while (serve_request(client, argv[2], argv[3]))
				continue;
			_exit(0);
		}
	}
}
