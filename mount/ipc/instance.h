/*
 * An instance is the daemon or one `run`. Each has a lock, held while it lives, and a control
 * socket, both under the state directory's control/.
 */
#pragma once

#include "backend/store/disk.h"
#include "backend/store/state.h"

/* The caller frees it. */
char *instance_directory(const char *state_dir);
/* A name for a new `run`. The caller frees it. */
char *instance_new_name(void);

/* Returns the lock's descriptor. The error's code is EWOULDBLOCK if the instance is alive. */
int instance_lock(const char *state_dir, const char *name, struct err *err);
bool instance_is_alive(const char *state_dir, const char *name);

/* With the lock held. The socket does not block. */
int instance_listen(const char *state_dir, const char *name, struct err *err);
/* The error's code is ENOENT if nothing listens. */
int instance_connect(const char *state_dir, const char *name, struct err *err);
/* Removes the socket, and a `run`'s lock. */
void instance_remove(const char *state_dir, const char *name);

/* The names of the `run` instances, living or not. */
int instance_list_runs(const char *state_dir, struct names *names, struct err *err);

/* A temporary directory for the `run` of that name. The caller frees it. */
char *instance_make_mountpoint(const char *name, struct err *err);
/*
 * Removes what killed runs have left, those directories too. Without `unmount`, one that still has
 * its mount is left for a later call.
 */
void instance_clear_dead(const char *state_dir, void (*unmount)(const char *path));
