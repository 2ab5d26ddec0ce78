/* The process's one event loop: descriptors and timers. Call it only from the thread that runs it.
 */
#pragma once

#include "backend/base/err.h"
#include "backend/base/timer.h"

#include <sys/epoll.h>

/* Embed it, zeroed, in its owner. */
struct io {
	void (*ready)(struct io *io, uint32_t events); /* NULL while not watched */
	int fd;
};

int loop_init(struct err *err);

/* Watches `fd` for EPOLLIN or EPOLLOUT, level-triggered; a second call changes the events. */
void loop_watch(struct io *io, int fd, uint32_t events, void (*ready)(struct io *, uint32_t));
/* Call it before closing the descriptor. Safe in any callback, and on an idle `io`. */
void loop_unwatch(struct io *io);

/* Waits for events or timers, and handles one round of them. */
void loop_turn(void);
/* Whether the calling thread, which may be any, has begun to run the loop. */
bool loop_is_turning(void);
/* `hook` is told when the wall clock has jumped against the boot clock, and how far. */
int loop_set_step_hook(void (*hook)(msec_t step_ms), struct err *err);
/* `hook` is told when the loop wakes (true) and when it is about to wait (false). */
void loop_set_busy_hook(void (*hook)(bool busy));
