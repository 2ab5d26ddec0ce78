/*
 * From a REGISTER message to a task's spec, by way of a renderer. Neither the message nor the
 * renderer is trusted. Any thread.
 */
#pragma once

#include "fs/task/spec.h"
#include "mount/ipc/protocol.h"
#include "mount/register/mount.h"
#include "mount/render/client.h"

/* What only the daemon may say of a caller. */
struct sandbox_caller {
	char *name; /* it is put after the one that the spec gives itself, for whoever reads
		       `status` */
	uid_t uid;
	gid_t gid;
	char *uid_map, *gid_map; /* see config.h */
};

void sandbox_spec_send(struct render_process *process, const struct protocol_message *request,
		       const struct sandbox_caller *caller);
/*
 * Blocks. On NULL, `needs` holds a NEED_FILES message if the spec names files that were not sent,
 * and the process's channel has failed if the spec may not be to blame.
 */
struct task_spec *sandbox_spec_receive(struct render_process *process,
				       const struct sandbox_caller *caller, struct buf *needs,
				       struct err *err);

/* Returns how many links `request` asks for, or -1. Their names point into `spec`. */
int sandbox_spec_links(const struct protocol_message *request, const struct task_spec *spec,
		       struct sandbox_link links[PROTOCOL_LINKS], struct err *err);
