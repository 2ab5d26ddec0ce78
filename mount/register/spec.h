/* From a REGISTER message to a task's spec. Nothing in the message is trusted. Any thread. */
#pragma once

#include "fs/task/spec.h"
#include "mount/ipc/protocol.h"
#include "mount/register/mount.h"

/* What only the daemon may say of a caller. */
struct sandbox_caller {
	char *name; /* it is put after the one that the spec gives itself, for whoever reads
		       `status` */
	uid_t uid;
	gid_t gid;
	char *uid_map, *gid_map; /* see config.h */
};

/* On NULL, `needs` holds a NEED_FILES message if the spec names files that were not sent. */
struct task_spec *sandbox_spec_read(const struct protocol_message *request,
				    const struct sandbox_caller *caller, struct buf *needs,
				    struct err *err);

/* Returns how many links `request` asks for, or -1. Their names point into `spec`. */
int sandbox_spec_links(const struct protocol_message *request, const struct task_spec *spec,
		       struct sandbox_link links[PROTOCOL_LINKS], struct err *err);
