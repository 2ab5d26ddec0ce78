/* What the two halves of the child that mounts share: bind.c and bind_link.c. */
#pragma once

#include "backend/base/buf.h"
#include "mount/ipc/protocol.h"
#include "mount/register/mount.h"

struct binding {
	const struct sandbox_mount *mount;
	int own_dir, process_dir;  /* in the host's /proc */
	int source;                /* a detached mount of the task's directory, or -1 */
	int links[PROTOCOL_LINKS]; /* a detached mount of each link */
	struct buf host_mounts;
	struct err *err;
};

/* Fills in `links`, and leaves this process in a mount namespace of its own. */
int sandbox_links_make(struct binding *binding);
/* In the sandbox's namespace: opens the file that link `index` is for, if it may be covered. */
int sandbox_link_open_place(const struct binding *binding, size_t index);
