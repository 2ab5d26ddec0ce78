/* Has the keeper mount a task's directory in its caller's mount namespace. Loop thread. */
#pragma once

#include "mount/ipc/ask.h"
#include "mount/register/process.h"

/* A link to a block in the task's directory, to mount over a file. */
struct sandbox_link {
	const char *name;
	int descriptor; /* the number of the process's descriptor on that file */
};

struct sandbox_mount {
	/* Set by the caller, and read only during sandbox_mount_start(). */
	const struct sandbox_process *process;
	int connection;     /* to that process, by which the keeper knows it */
	const char *source; /* the task's directory; NULL only examines the mount point */
	int descriptor;     /* the number of the process's, on a directory that it owns */
	bool executable;    /* the task has files that may be run */
	const struct sandbox_link *links;
	size_t link_count;
	const char *links_lead_to; /* where the process says that it sees the mount point */

	/*
	 * Called once; `err` is NULL on success. Its code is EAGAIN if
	 * `descriptor` is on another task's mount, and ETIMEDOUT after the timeout.
	 */
	void (*done)(struct sandbox_mount *mount, const struct err *err);

	struct asking asking;
	msec_t started_at;
};

/* The directory that is already mounted there is a success; a dead mount of it is replaced. */
int sandbox_mount_start(struct sandbox_mount *mount, struct err *err);
