/* Accepts the connections of a listening socket that does not block. Loop thread. */
#pragma once

#include "backend/base/loop.h"

/* Embed it, zeroed. */
struct listener {
	struct io io;
	struct timer pause;
	void (*accepted)(int fd);
};

/* `accepted` takes each connection, which does not block either. */
void listener_start(struct listener *listener, int fd, void (*accepted)(int fd));
/* Returns the socket for the caller to close, or -1 if it was not started. */
int listener_stop(struct listener *listener);
