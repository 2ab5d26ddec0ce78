/* The programs that the notifier starts, each with all its descendants, under a guard. */
#pragma once

#include "backend/base/loop.h"
#include "mount/notify/guard.h"

/* Zero-initialise it, and set `changed`. It can be started again once it is not `alive`. */
struct child {
	void (*changed)(struct child *child);
	bool alive;   /* some process of its tree may still run */
	bool started; /* the program has been executed */
	bool exited;  /* the program itself has ended, with `code` */
	int code;
	int killed_by;  /* the signal that ended it, or 0 */
	bool outlived;  /* by others of its tree */
	int stopped_by; /* the signal that has it stopped, on a terminal; or 0 */
	pid_t guard;
	pid_t pid_in_proc;
	msec_t started_at;
	struct io io;
};

int child_start(struct child *child, enum guard_role role, const struct program *program,
		struct err *err);
/*
 * To the program alone, to the process group that it leads, and to its whole tree. SIGKILL to the
 * tree is repeated until it is gone.
 */
void child_signal(const struct child *child, int signal);
void child_signal_group(const struct child *child, int signal);
void child_signal_tree(const struct child *child, int signal);

/* Makes this process the reaper of orphans. The children that it already has are left alone. */
void children_adopt(void);
void children_reap(void);
/* Kills and reaps every descendant that is left, but for those earlier children. */
void children_kill_all(void);
