/*
 * The conversation with the kernel. Each request is read straight into the arena and cleared once
 * answered, so a successor worker answers what a dead one left. A request may thus be handled
 * twice, and every handler is idempotent. Loop thread.
 */
#pragma once

#include "backend/base/err.h"

#include <stdint.h>
#include <sys/types.h>

struct session_hooks {
	/* A secret is being opened; `error` is 0 or the errno that the reader gets. */
	void (*opened)(const char *task, const char *file, uint64_t generation, uid_t uid,
		       pid_t thread, int error);
	/* The filesystem was unmounted. */
	void (*ended)(void);
};

/*
 * Serves /dev/fuse on the loop. The tree and its tasks must be loaded. `after_faults` says that
 * workers keep dying, so that a request left in hand is refused instead of being tried again.
 */
int session_start(int fuse_fd, const struct session_hooks *hooks, bool after_faults,
		  struct err *err);
