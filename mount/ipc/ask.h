/*
 * The worker's side of requests.h. If the keeper has died an error's code is ENOTCONN, and if it
 * closed the reply's socket unanswered, ECONNRESET.
 */
#pragma once

#include "backend/base/loop.h"
#include "mount/ipc/requests.h"

/* Before any other call. */
void ask_start(int channel);

struct question {
	enum keeper_request_type type;
	int number;
	const char *text;    /* or NULL */
	struct wire_fds fds; /* the caller keeps them */
};

/* For a request that has no reply. Any thread. */
int ask_tell(const struct question *question, struct err *err);

/*
 * Waits for the reply. `fds` may be NULL. Any thread, but a keeper that has stopped must not hold
 * up the loop: there the error's code is ETIMEDOUT after 2 s, and at once for later calls of that
 * type, until the reply has come.
 */
int ask_wait(const struct question *question, struct keeper_reply *reply, struct wire_fds *fds,
	     struct err *err);
/* The same for a reply that is one descriptor. Sets errno on failure. */
int ask_for_fd(const struct question *question, struct err *err);

struct answer {
	struct keeper_reply reply;
	struct wire_fds fds;
	int socket; /* on which it came */
};

/* A request whose reply the loop waits for. Embed it, zeroed, and set `done`. */
struct asking {
	/* `err` is NULL on success. The descriptors that it leaves in `answer` are closed. */
	void (*done)(struct asking *asking, struct answer *answer, const struct err *err);
	struct io io;
};

int ask_later(struct asking *asking, const struct question *question, struct err *err);
