/*
 * aws-metadata PORT FILE: stands in on loopback for IMDSv2 and for a container's endpoint, which is
 * /container and wants "Authorization: Bearer container". FILE has the credentials' JSON; without
 * it the instance has no role. It prints each request's method, target and status.
 */
#include "backend/base/address.h"
#include "backend/base/file.h"
#include "backend/base/limits.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ROLES "GET /latest/meta-data/iam/security-credentials/"
#define SESSION "\r\nX-aws-ec2-metadata-token: made-up-session\r\n"

static const struct route {
	const char *start, *header, *body; /* NULL for FILE */
} routes[] = {
	{ "PUT /latest/api/token ",
	  "\r\nX-aws-ec2-metadata-token-ttl-seconds: ", "made-up-session" },
	{ ROLES " ", SESSION, "web" },
	{ ROLES "web ", SESSION, NULL },
	{ "GET /container?id=1 ", "\r\nAuthorization: Bearer container\r\n", NULL },
};

static int respond(const char *request, const char *file, struct buf *body)
{
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(routes); i++) {
		if (!str_after(request, routes[i].start))
			continue;
		if (!strstr(request, routes[i].header))
			return 401;
		if (!routes[i].body)
			return file_read(file, MIB, body, &err) < 0 ? 404 : 200;
		buf_add_str(body, routes[i].body);
		return 200;
	}
	return 404;
}

static void serve(int client, const char *file)
{
	AUTO_BUF struct buf request = { 0 }, body = { 0 };
	int status;

	for (char byte; !strstr(buf_str(&request), "\r\n\r\n") && read(client, &byte, 1) == 1;)
		buf_add_char(&request, byte);
	status = respond(buf_str(&request), file, &body);
	dprintf(STDOUT_FILENO, "%.*s %d\n", (int)strcspn(buf_str(&request), "\r"),
		buf_str(&request), status);
	dprintf(client, "HTTP/1.1 %d Mock\r\nConnection: close\r\n\r\n%s", status, buf_str(&body));
}

int main(int argc, char **argv)
{
	AUTO_FREE char *place = xasprintf("127.0.0.1:%s", argc == 3 ? argv[1] : "");
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct address address;
	struct err err;

	if (address_parse(&address, place, &err) < 0 || listener < 0 ||
	    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(listener, &address.any, address.len) < 0 || listen(listener, 16) < 0) {
		perror("usage: aws-metadata PORT FILE");
		return 2;
	}
	for (;;) {
		AUTO_CLOSE int client = accept(listener, NULL, NULL);

		if (client >= 0)
			serve(client, argv[2]);
	}
}
