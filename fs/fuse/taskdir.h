/* A task together with the directory that shows it. Loop thread. */
#pragma once

#include "fs/task/task.h"

enum taskdir_place {
	TASKDIR_IN_ROOT,
	TASKDIR_IN_SANDBOXES, /* which only the daemon's user can enter */
	TASKDIR_IS_ROOT,      /* the mount has this one task */
};

struct taskdir_setup {
	const struct task_host *host;
	const char *id;
	struct task_setup task;
	const struct stored_record *stored;
	enum taskdir_place place;
};

struct taskdir;

/*
 * Begins to load the tree that the last worker left, or makes an empty one, for the daemon's user.
 * With `keep_permits`, files may be opened before their tasks are.
 */
void taskdir_load_tree(uid_t owner, gid_t group, bool keep_permits);
/* Before any task is opened. It serves readers meanwhile. */
void taskdir_load_rest(void);
/* Opens the task, in the directory that the last worker left for it if there is one. */
struct taskdir *taskdir_open(const struct taskdir_setup *setup);
/* Once the tasks are open again: gives them back their pins, and removes directories of no task. */
void taskdir_resume(void);
/* Before a change to its spec or sources: until that shows, the next worker's readers must wait. */
void taskdir_withdraw_permit(struct taskdir *dir);
/* Ends the task and removes its directory. */
void taskdir_close(struct taskdir *dir);

struct task *taskdir_task(const struct taskdir *dir);
/* Whether the mount has a directory of that name, an ended task's included. */
bool taskdir_exists(enum taskdir_place place, const char *name);
