/*
 * A task that registered itself. It ends when its notifier's process does, or else lingers for its
 * own next start. Loop thread.
 */
#pragma once

#include "backend/base/loop.h"
#include "mount/ipc/protocol.h"
#include "mount/register/process.h"
#include "mount/tasks/tasks.h"

struct sandbox_task {
	char *name; /* of its entry in tasks.h, which `task rm` may have removed */
	struct sandbox_process process; /* while it lingers, only the uid is set */
	uint8_t cookie[PROTOCOL_COOKIE_BYTES];
	msec_t changed_at, mounted_at;
	size_t links; /* how many this process has asked for */
	struct io exit;
	struct timer linger; /* pending while it lingers */
	LIST_ENTRY(sandbox_task) link;
};

/* That process's task, or NULL. */
struct sandbox_task *sandbox_task_of(const struct sandbox_process *process);

/* Whether the quotas leave room for another task of `uid`. Tasks that linger would make way. */
int sandbox_task_check_room(uid_t uid, struct err *err);
/* Takes `spec`, also when it fails. */
struct sandbox_task *sandbox_task_add(const struct sandbox_process *process, const void *cookie,
				      struct task_spec *spec, struct err *err);
/* The lingering task of which `spec` is the next start, or NULL. */
struct sandbox_task *sandbox_task_lingering(const struct task_spec *spec);
int sandbox_task_resume(struct sandbox_task *task, const struct sandbox_process *process,
			const void *cookie, struct err *err);
/* Revokes its leases, and hangs up on its notifier. */
void sandbox_task_end(struct sandbox_task *task);
