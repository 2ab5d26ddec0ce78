/*
 * Mounts a task's directory inside another process's mount namespace. What a sandbox has mounted
 * can hang whoever touches it, so call it in a child, which it leaves in the other namespace and
 * has killed after BIND_LIMIT_S.
 */
#pragma once

#include "backend/base/buf.h"
#include "mount/ipc/requests.h"

struct bind_wanted {
	const struct sandbox_process *process;
	const char *source; /* the task's directory; NULL only examines the mount point */
	const char *path;   /* the mount point as the process sees it, made if need be; or NULL */
	int descriptor;     /* else the number of its descriptor on a directory that it owns */
	bool executable;    /* the task has files that may be run */
	const struct bind_link *links;
	size_t link_count;
	const char *links_lead_to; /* where the process says that it sees the mount point */
};

/*
 * The directory that is already mounted there is a success; a dead mount of it is replaced. The
 * error's code is EAGAIN if `descriptor` is on another task's mount.
 */
int bind_mount(const struct bind_wanted *wanted, struct err *err);

/* The rest is what bind.c shares with bind_link.c. */

struct binding {
	const struct bind_wanted *mount;
	int own_dir, process_dir;  /* in the host's /proc */
	int source;                /* a detached mount of the task's directory, or -1 */
	int links[PROTOCOL_LINKS]; /* a detached mount of each link */
	struct buf host_mounts;
	struct err *err;
};

/* Fills in `links`, and leaves this process in a mount namespace of its own. */
int bind_make_links(struct binding *binding);
/* In the sandbox's namespace: opens the file that link `index` is for, if it may be covered. */
int bind_open_link_place(const struct binding *binding, size_t index);
