/* The command line that an engine gives an OCI runtime, and the real runtime that it is passed to.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

struct invocation {
	char **argv;    /* argv[0] becomes the real runtime */
	size_t command; /* the index of "create", "start" and so on; or of the final NULL */
	size_t count;
};

/* Fails if there is no real runtime, but even then the options can be read. */
int invocation_open(struct invocation *call, char **argv, struct err *err);

/* The index of the word that holds the value of an option, or 0. `letter` may be NULL. */
size_t invocation_find(const struct invocation *call, const char *name, const char *letter,
		       const char **value);

/* Becomes the real runtime. It returns only if that fails. */
int invocation_pass_on(const struct invocation *call, struct err *err);
/* Starts it as a child. The second waits for that, and returns its exit code. */
pid_t invocation_spawn(const struct invocation *call, struct err *err);
int invocation_wait(pid_t pid);
/* Appends what it prints for `state` of the container that the last word names. */
int invocation_state(const struct invocation *call, struct buf *out, struct err *err);

/* Reports a failure where each engine looks for it, and returns the exit code. */
int invocation_fail(const struct invocation *call, const struct err *err);
