/* The process that the notifier acts on: its own command, one that something else started, or none.
 */
#pragma once

#include "backend/base/procfs.h"
#include "mount/notify/child.h"

struct target {
	const struct notify_command *command;
	void (*changed)(void);
	enum guard_role role;
	/* Its own command; and in an overlap the one that is to follow that, or that it follows. */
	struct child *child, *other;
	struct slot {
		struct child child;
		struct target *target;
	} slots[2];
	struct procfs_entry foreign; /* or the other process; the pid is 0 while that is unknown */
	struct io foreign_exit;
	int blocked_polls;
};

int target_open(struct target *target, const struct notify_command *command, void (*changed)(void),
		struct err *err);
void target_close(struct target *target);

bool target_is_foreign(const struct target *target);
/* Whether any process of it runs; for a pid file, the one that was last signalled. */
bool target_alive(const struct target *target);

/* Reads the pid file, if any, for the next two. Fails if it names no process that they may reach.
 */
int target_find(struct target *target, struct err *err);
/* False while `signal` would find a process that is too young to have set its handler. */
bool target_can_take(struct target *target, int signal);
int target_signal(struct target *target, int signal, struct err *err);
/* To every process, if it is the notifier's own. */
void target_stop(struct target *target, int signal);
