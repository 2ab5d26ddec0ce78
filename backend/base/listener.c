#include "backend/base/listener.h"

#include <errno.h>
#include <sys/socket.h>

#define PAUSE_MS 100

static void on_connection(struct io *io, uint32_t events);

static void resume(struct timer *timer)
{
	struct listener *listener = container_of(timer, struct listener, pause);

	loop_watch(&listener->io, listener->io.fd, EPOLLIN, on_connection);
}

static void on_connection(struct io *io, uint32_t events UNUSED)
{
	struct listener *listener = container_of(io, struct listener, io);
	int fd = accept4(io->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd >= 0) {
		listener->accepted(fd);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		/* Out of descriptors, the socket stays readable and the loop would spin. */
		loop_unwatch(io);
		timer_set(&listener->pause, timer_now() + PAUSE_MS, resume);
	}
}

void listener_start(struct listener *listener, int fd, void (*accepted)(int fd))
{
	listener->accepted = accepted;
	loop_watch(&listener->io, fd, EPOLLIN, on_connection);
}

int listener_stop(struct listener *listener)
{
	int fd = listener->accepted ? listener->io.fd : -1;

	timer_cancel(&listener->pause);
	loop_unwatch(&listener->io);
	listener->accepted = NULL;
	return fd;
}
