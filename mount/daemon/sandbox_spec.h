/* From a REGISTER message to a task's spec. Nothing in the message is trusted. Any thread. */
#pragma once

#include "fs/task/spec.h"
#include "mount/notify/protocol.h"

/*
 * `identity` holds the members that only the daemon may set: "name", "uid" and "gid".
 * The name is put after the one that the spec gives itself, to help whoever reads `status`.
 *
 * On NULL, `needs` holds a NEED_FILES message if the spec names files that were not sent.
 */
struct task_spec *sandbox_spec_read(const struct protocol_message *request, const json_t *identity,
				    struct buf *needs, struct err *err);
