/*
 * The conversation with the kernel. Each request is read straight into the arena and cleared once
 * answered, so a successor worker answers what a dead one left. A request may thus be handled
 * twice, and every handler is idempotent. Loop thread.
 */
#pragma once

#include "backend/base/err.h"
#include "backend/base/json.h"

#include <stdint.h>
#include <sys/types.h>

struct session_hooks {
	/* A secret is being opened; `error` is 0 or the errno that the reader gets. */
	void (*opened)(const char *task, const char *file, uint64_t generation, uid_t uid,
		       pid_t thread, int error);
	/* Comes before that, for a task that is not restored yet. `labels` may be NULL. */
	void (*labelled)(const char *task, const json_t *labels);
	/* The filesystem was unmounted. */
	void (*ended)(void);
};

/*
 * Takes over /dev/fuse, after taskdir_load_tree(). `after_faults` says that workers keep dying, so
 * that a request left in hand is refused instead of being tried again.
 */
int session_start(int fuse_fd, const struct session_hooks *hooks, bool after_faults,
		  struct err *err);
/*
 * The loop does not turn while a worker restores its tasks, so whatever takes long then calls this
 * often. It answers what the arena alone can, and postpones the rest. At other times it does
 * nothing.
 */
void session_yield(void);
/* More can be answered once the whole tree is loaded. */
void session_retry_postponed(void);
/* Answers all that was postponed, and from now on serves on the loop. */
void session_end_restore(void);
