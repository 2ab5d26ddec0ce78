#include "mount/ipc/wire.h"

#include "backend/base/file.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

#define CHUNK (64 * 1024)
#define LINGER_POLLS 150

union control_room {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int) * WIRE_MOST_FDS)];
};

static ssize_t send_with(int flags, int socket, const void *data, size_t len,
			 const struct wire_fds *fds)
{
	struct iovec part = { (void *)data, len };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union control_room room = { .bytes = { 0 } };
	ssize_t sent;

	if (fds && fds->count) {
		room.header.cmsg_level = SOL_SOCKET;
		room.header.cmsg_type = SCM_RIGHTS;
		room.header.cmsg_len = CMSG_LEN(sizeof(int) * fds->count);
		memcpy(CMSG_DATA(&room.header), fds->at, sizeof(int) * fds->count);
		message.msg_control = room.bytes;
		message.msg_controllen = CMSG_SPACE(sizeof(int) * fds->count);
	}
	do
		sent = sendmsg(socket, &message, MSG_NOSIGNAL | flags);
	while (sent < 0 && errno == EINTR);
	return sent;
}

ssize_t wire_send(int socket, const void *data, size_t len, const struct wire_fds *fds)
{
	return send_with(0, socket, data, len, fds);
}

ssize_t wire_send_now(int socket, const void *data, size_t len, const struct wire_fds *fds)
{
	return send_with(MSG_DONTWAIT, socket, data, len, fds);
}

static void take_fds(const struct cmsghdr *header, struct wire_fds *fds)
{
	for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
		if (fds && fds->count < WIRE_MOST_FDS)
			fds->at[fds->count++] = fd;
		else
			fd_close(&fd);
	}
}

ssize_t wire_receive(int socket, void *data, size_t len, struct wire_fds *fds)
{
	union control_room room;
	struct iovec part = { data, len };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = room.bytes,
				  .msg_controllen = sizeof(room) };
	ssize_t got;

	do
		got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
	while (got < 0 && errno == EINTR);
	for (struct cmsghdr *header = got < 0 ? NULL : CMSG_FIRSTHDR(&message); header;
	     header = CMSG_NXTHDR(&message, header))
		if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
			take_fds(header, fds);
	return got;
}

bool wire_await(int socket, int limit_ms)
{
	return poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, limit_ms) != 0;
}

bool wire_linger(int socket, bool give_way)
{
	for (int i = 0; i < LINGER_POLLS; i++) {
		if (wire_await(socket, 0))
			return true;
		if (give_way)
			sched_yield();
	}
	return false;
}

void wire_close_fds(struct wire_fds *fds)
{
	while (fds->count)
		fd_close(&fds->at[--fds->count]);
}

int wire_send_line(int socket, const json_t *message, const struct wire_fds *fds, struct err *err)
{
	AUTO_BUF struct buf line = { 0 };

	json_write(&line, message);
	buf_add_char(&line, '\n');
	for (size_t done = 0; done < line.len;) {
		ssize_t sent =
			wire_send(socket, line.data + done, line.len - done, done ? NULL : fds);

		if (sent < 0)
			return err_sys(err, "cannot write to the control socket");
		done += (size_t)sent;
	}
	return 0;
}

json_t *wire_receive_line(int socket, struct wire_fds *fds, struct err *err)
{
	AUTO_BUF struct buf line = { 0 };

	while (!line.len || line.data[line.len - 1] != '\n') {
		ssize_t got = wire_receive(socket, buf_reserve(&line, CHUNK), CHUNK, fds);

		if (got == 0)
			errno = ECONNRESET;
		if (got <= 0) {
			err_sys(err, "no answer from the daemon");
			return NULL;
		}
		buf_commit(&line, (size_t)got);
	}
	return json_parse(line.data, line.len, err);
}
