/* Asks a new process whether it is ready, by HTTP or TCP, until it is. Loop thread. */
#pragma once

#include "backend/base/address.h"
#include "backend/base/json.h"
#include "backend/base/loop.h"

/* Zero-initialise it. */
struct probe {
	bool ready;
	char why[96]; /* it is not, for a log: never a word of the response */
	int status;   /* of the last HTTP response, or 0 */

	void (*changed)(void);
	struct address address;
	struct buf request, response; /* no request for TCP */
	struct io io;
	struct timer timer;
	msec_t started_at, patience_ms;
	size_t sent;
	bool answered;
};

/*
 * Starts afresh on the "http" or "tcp" of the manifest's `ready`, and fails if that is malformed.
 * `changed` is called once, from the loop, when `ready` has become true. There is no time limit.
 * In an overlap it reaches only the new process, so start it after listeners_overlap().
 */
int probe_start(struct probe *probe, const json_t *ready, void (*changed)(void), struct err *err);
/* Leaves `ready`, `why` and `status`. Safe on an idle probe. */
void probe_cancel(struct probe *probe);
