/*
 * The control socket: one request and one reply per connection, each a line of JSON. It answers the
 * daemon's user and root. A request has a "command"; a failure has an "error", and "exit" if that
 * is not 1, "no_task" if the task is unknown, or "retry" if a successor should be asked. Loop
 * thread.
 */
#pragma once

#include "backend/base/job.h"
#include "backend/base/json.h"
#include "backend/base/loop.h"

#include <sys/queue.h>

struct control_request {
	json_t *json;
	/* While it waits: called after each turn of the loop, until it replies. */
	void (*review)(struct control_request *request, bool timed_out);
	uint64_t ticket; /* for the handler */

	struct io io;
	int fd;
	struct buf bytes;
	json_t *reply;
	struct job job;
	size_t sent;
	struct timer deadline;
	LIST_ENTRY(control_request) link;
};

/* It answers `owner` and root. `handle` gets each request. */
void control_start(int listener, uid_t owner, void (*handle)(struct control_request *request));
/* Takes one accepted connection, which must not block. */
void control_serve(int fd);
void control_review(void);

/* A handler ends each request, sooner or later, by replying, failing or giving it away. */
void control_reply(struct control_request *request, json_t *reply);
/* The same, but `reply` is written out and freed off the loop. */
void control_reply_large(struct control_request *request, json_t *reply);
void control_fail(struct control_request *request, const char *format, ...) PRINTF(2, 3);
void control_wait(struct control_request *request, msec_t timeout,
		  void (*review)(struct control_request *, bool));
/* Returns the connection, for somebody else to answer. */
int control_give_away(struct control_request *request);
