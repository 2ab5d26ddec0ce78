/*
 * sandbox-client SOCKET MODE...: a caller that does what leasefs-notify never would. It prints the
 * daemon's answers, one a line.
 *
 *   silent COUNT                  opens that many connections, and waits for all to be closed
 *   trickle                       sends a byte of a message ten times a second
 *   flood SPEC                    connects and registers SPEC, over and over
 *   unfinished COUNT              sends all but the end of the largest message, on COUNT
 * connections descriptor                    passes a socket whose last close would take ten minutes
 *   descriptors COUNT             passes its standard input, on one connection after another
 *   register SPEC FD COOKIE...    registers once with each cookie, on one connection each
 *   link SPEC FD PATH NAME FILE_FD   registers, and asks for a link to PATH/NAME over that file
 */
#include "backend/base/file.h"
#include "mount/ipc/protocol.h"

#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static struct sockaddr_un address = { .sun_family = AF_UNIX };

static int dial(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "%s", address.sun_path);
	return fd;
}

static void print_answer(int fd)
{
	AUTO_BUF struct buf in = { 0 };
	struct protocol_message message;
	struct protocol_bytes text;
	struct err why;

	for (long lacking; (lacking = protocol_decode(&in, &message, &why)) != 0;) {
		ssize_t got =
			lacking < 0 ? 0
				    : read(fd, buf_reserve(&in, (size_t)lacking), (size_t)lacking);

		if (got <= 0) {
			puts("closed");
			return;
		}
		buf_commit(&in, (size_t)got);
	}
	text = protocol_find(&message, TAG_TEXT);
	printf("%s %.*s\n", message.type == MESSAGE_MOUNTED ? "mounted" : "refused", (int)text.len,
	       text.data ? text.data : "");
}

static int send_request(const char *spec_path, uint32_t mount_point, const char *word, char **link)
{
	AUTO_BUF struct buf spec = { 0 }, out = { 0 };
	char cookie[PROTOCOL_COOKIE_BYTES] = "";
	int fd = dial();
	struct err why;

	if (file_read(spec_path, 4 * MIB, &spec, &why) < 0)
		errx(1, "%s", why.text);
	snprintf(cookie, sizeof(cookie), "%s", word);
	protocol_begin(&out, MESSAGE_REGISTER);
	protocol_add(&out, TAG_COOKIE, cookie, sizeof(cookie));
	protocol_add_number(&out, TAG_MOUNT_POINT, mount_point);
	protocol_add(&out, TAG_SPEC, spec.data, spec.len);
	if (link) {
		protocol_add_str(&out, TAG_MOUNT_PATH, link[0]);
		protocol_add_str(&out, TAG_LINK_NAME, link[1]);
		protocol_add_number(&out, TAG_LINK_OVER, (uint32_t)strtoul(link[2], NULL, 10));
	}
	send(fd, out.data, out.len, MSG_NOSIGNAL);
	print_answer(fd);
	return fd;
}

static void stay_silent(size_t count)
{
	AUTO_FREE int *fds = xcalloc(count, sizeof(*fds));

	for (size_t i = 0; i < count; i++)
		fds[i] = dial();
	puts("connected");
	for (size_t i = 0; i < count; i++)
		print_answer(fds[i]);
}

static void trickle(void)
{
	AUTO_BUF struct buf out = { 0 };
	static const char filler[4096];
	int fd = dial();

	protocol_begin(&out, MESSAGE_REGISTER);
	protocol_add(&out, TAG_SPEC, filler, sizeof(filler));
	for (size_t i = 0; i < out.len && send(fd, out.data + i, 1, MSG_NOSIGNAL) == 1; i++)
		usleep(100000);
	print_answer(fd);
}

static void leave_unfinished(size_t count)
{
	AUTO_FREE char *filler = xcalloc(PROTOCOL_MESSAGE_BYTES, 1);
	AUTO_BUF struct buf out = { 0 };

	protocol_begin(&out, MESSAGE_REGISTER);
	protocol_add(&out, TAG_SPEC, filler, PROTOCOL_MESSAGE_BYTES - 64);
	for (size_t i = 0; i < count; i++)
		send(dial(), out.data, out.len - 1, MSG_NOSIGNAL);
	puts("sent");
	pause();
}

/* Connected to a listener of our own on loopback that never reads, with its buffers full. */
static int lingering_socket(void)
{
	struct sockaddr_in self = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t len = sizeof(self);
	static const char filler[65536];

	if (bind(listener, (struct sockaddr *)&self, len) < 0 || listen(listener, 1) < 0 ||
	    getsockname(listener, (struct sockaddr *)&self, &len) < 0 ||
	    connect(fd, (struct sockaddr *)&self, len) < 0)
		err(1, "loopback");
	while (send(fd, filler, sizeof(filler), MSG_DONTWAIT) > 0)
		continue;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 600 }, sizeof(struct linger));
	return fd;
}

/* Returns the connection. */
static int send_descriptor(int passed)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
	char byte = 0;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &byte, 1 },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	int fd = dial();

	header->cmsg_len = CMSG_LEN(sizeof(int));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &passed, sizeof(passed));
	if (sendmsg(fd, &message, 0) != 1)
		err(1, "sendmsg");
	return fd;
}

static void pass_many(size_t count)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_CLOSE int fd = send_descriptor(STDIN_FILENO);

		print_answer(fd);
	}
}

static void pass_descriptor(void)
{
	int passed = lingering_socket(), fd = send_descriptor(passed);

	close(passed);
	puts("sent");
	print_answer(fd);
	pause();
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[2] : "";

	setlinebuf(stdout);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argc > 1 ? argv[1] : "");
	if (streq(mode, "silent") && argc == 4)
		stay_silent(strtoul(argv[3], NULL, 10));
	else if (streq(mode, "trickle"))
		trickle();
	else if (streq(mode, "descriptor"))
		pass_descriptor();
	else if (streq(mode, "descriptors") && argc == 4)
		pass_many(strtoul(argv[3], NULL, 10));
	else if (streq(mode, "unfinished") && argc == 4)
		leave_unfinished(strtoul(argv[3], NULL, 10));
	else if (streq(mode, "flood") && argc == 4)
		for (;;)
			close(send_request(argv[3], 0, "flood", NULL));
	else if (streq(mode, "register") && argc > 5)
		for (int i = 5; i < argc; i++)
			send_request(argv[3], (uint32_t)strtoul(argv[4], NULL, 10), argv[i], NULL);
	else if (streq(mode, "link") && argc == 8)
		send_request(argv[3], (uint32_t)strtoul(argv[4], NULL, 10), "link", argv + 5);
	else
		errx(2, "see the top of sandbox-client.c for the usage");
	return 0;
}
