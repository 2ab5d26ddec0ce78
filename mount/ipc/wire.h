/* Messages on Unix sockets, with descriptors attached. */
#pragma once

#include "backend/base/json.h"

#include <sys/types.h>

#define WIRE_MOST_FDS 4

struct wire_fds {
	int at[WIRE_MOST_FDS];
	size_t count;
};

/* As send() and recv(). `fds` may be NULL; those received are appended to it, close-on-exec. */
ssize_t wire_send(int socket, const void *data, size_t len, const struct wire_fds *fds);
/* Fails rather than wait, whatever the socket's mode. */
ssize_t wire_send_now(int socket, const void *data, size_t len, const struct wire_fds *fds);
ssize_t wire_receive(int socket, void *data, size_t len, struct wire_fds *fds);
/* False if nothing came to be read in time. */
bool wire_await(int socket, int limit_ms);
/* The same for some microseconds, awake: waking a processor costs more than an audited open. */
bool wire_linger(int socket, bool give_way);
void wire_close_fds(struct wire_fds *fds);

/* The control protocol: a request and its reply are one line of JSON each. These block. */
int wire_send_line(int socket, const json_t *message, const struct wire_fds *fds, struct err *err);
/* The error's code is ECONNRESET if the peer went away, and EAGAIN if the socket timed out. */
json_t *wire_receive_line(int socket, struct wire_fds *fds, struct err *err);
