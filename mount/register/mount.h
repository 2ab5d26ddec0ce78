/*
 * Mounts a task's directory inside another process's mount namespace. What a sandbox has mounted
 * can hang whoever touches it, so the work is done by a short-lived child, with a timeout.
 */
#pragma once

#include "backend/base/loop.h"
#include "mount/register/process.h"

/* A link to a block in the task's directory, to mount over a file. */
struct sandbox_link {
	const char *name;
	int descriptor; /* the number of the process's descriptor on that file */
};

struct sandbox_mount {
	/* Set by the caller, and read only during sandbox_mount_start(). */
	const struct sandbox_process *process;
	const char *source; /* the task's directory; NULL only examines the mount point */
	const char *path;   /* the mount point as the process sees it, made if need be; or NULL */
	int descriptor;     /* else the number of its descriptor on a directory that it owns */
	bool executable;    /* the task has files that may be run */
	const struct sandbox_link *links;
	size_t link_count;
	const char *links_lead_to; /* where the process says that it sees the mount point */

	/*
	 * Called once, when the child is gone; `err` is NULL on success. Its code is EAGAIN if
	 * `descriptor` is on another task's mount, and ETIMEDOUT after the timeout.
	 */
	void (*done)(struct sandbox_mount *mount, const struct err *err);

	pid_t child;
	struct io io;
	struct timer timer;
	struct err err;
	bool succeeded;
};

/* The directory that is already mounted there is a success; a dead mount of it is replaced. */
int sandbox_mount_start(struct sandbox_mount *mount, struct err *err);

/* Closes `fd` within a second, without waiting for whatever its last close may wait for. */
void sandbox_close_aside(int fd);

/* What the child does (bind.c). It leaves the caller in the other namespace. */
int bind_mount(const struct sandbox_mount *mount, struct err *err);
