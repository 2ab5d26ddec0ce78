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

struct request {
	json_t *json;
	/* While it waits: called after each turn of the loop, until it replies. */
	void (*review)(struct request *request, bool timed_out);
	uint64_t ticket; /* for the handler */

	struct io io;
	int fd;
	struct buf bytes;
	json_t *reply;
	struct job job;
	size_t sent;
	struct timer deadline;
	LIST_ENTRY(request) link;
};

void control_start(int listener);
/* Takes one accepted connection, which must not block. */
void control_serve(int fd);
void control_review(void);

/* A handler ends each request, sooner or later, by replying, failing or giving it away. */
void control_reply(struct request *request, json_t *reply);
/* The same, but `reply` is written out and freed off the loop. */
void control_reply_large(struct request *request, json_t *reply);
void control_fail(struct request *request, const char *format, ...) PRINTF(2, 3);
void control_wait(struct request *request, msec_t timeout, void (*review)(struct request *, bool));
/* Returns the connection, for somebody else to answer. */
int control_give_away(struct request *request);

/* requests.c */
void request_handle(struct request *request);
