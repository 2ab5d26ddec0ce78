/*
 * The sandbox socket and its connections. Anybody may connect, so a caller without a task (a
 * stranger) has a deadline and a small share of the slots, each connection has one request at a
 * time, and large requests have a share of the memory. Loop thread.
 */
#pragma once

#include "backend/base/loop.h"
#include "mount/ipc/protocol.h"
#include "mount/register/process.h"

#include <sys/queue.h>

struct sandbox_client {
	struct sandbox_process process;
	struct protocol_message request; /* valid until it is answered */
	bool has_task;                   /* set by whoever answers, once that task is mounted */

	bool busy; /* with `request` */
	struct buf in;
	struct io io;
	struct timer deadline;
	TAILQ_ENTRY(sandbox_client) link;
};

/*
 * Moves the socket to `path`; NULL closes it. Connections stay. `serve` gets each request, and must
 * in time answer or refuse it; the client lasts until then.
 */
int sandbox_listen(const char *path, void (*serve)(struct sandbox_client *), struct err *err);

/* After these two the client may be gone. */
void sandbox_client_answer(struct sandbox_client *client, const struct buf *message);
void sandbox_client_refuse(struct sandbox_client *client, enum refusal refusal,
			   const struct err *why);

/* Hangs up on `process`, but for `keep`, which may be NULL. */
void sandbox_clients_drop(const struct sandbox_process *process, const struct sandbox_client *keep);
