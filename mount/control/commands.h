/* What the control socket can be asked. Loop thread. */
#pragma once

#include "mount/tasks/tasks.h"

/* What a command may need of the rest of the worker. */
struct commands_host {
	/* `done` gets NULL on success. The error's code is EINVAL if the configuration is at fault.
	 */
	void (*reload)(void (*done)(void *context, const struct err *err), void *context);
	void (*unmount)(bool revoke);
	/* Whether the worker is about to exit, and reviews the requests one last time. */
	bool (*has_finished)(void);
	/* Before `task rm` removes it. */
	void (*removing)(const struct task_entry *entry);
	/* These two take the client's connection, and answer it. */
	void (*upgrade)(int client);
	void (*hand_over)(int client);
	/* 0 if the keeper has died. */
	pid_t (*keeper_pid)(void);
	json_t *unconfined; /* as in struct worker_start */
};

/* Serves the control socket `listener`, to `owner` and root. */
void commands_start(int listener, uid_t owner, const struct commands_host *host);
