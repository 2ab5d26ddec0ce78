/* A process in a sandbox, pinned so that it cannot be mistaken for a later one with its pid. */
#pragma once

#include "backend/base/err.h"

#include <stdint.h>
#include <sys/types.h>

struct sandbox_process {
	pid_t pid;
	int pidfd; /* readable once it has ended */
	uid_t uid;
	gid_t gid;

	/* Only the keeper can tell these. */
	uint64_t started; /* clock ticks after boot */
	uint64_t mount_namespace;
	bool on_host;     /* that namespace is the keeper's, or init's */
	bool has_own_ids; /* its user namespace is not the keeper's */
};

/* In all three the error's code is ESRCH if it has ended. */

/* Sets `pid` and `pidfd`, which the caller closes. */
int sandbox_process_pin(pid_t pid, struct sandbox_process *process, struct err *err);
/* The same for the process that connected `socket`, with the uid and gid that it had then. */
int sandbox_process_pin_peer(int socket, struct sandbox_process *process, struct err *err);
/* If it passes, whatever was learnt by the pid until now was of this process. */
int sandbox_process_check(const struct sandbox_process *process, struct err *err);

bool sandbox_process_same(const struct sandbox_process *a, const struct sandbox_process *b);
