/* Mounting and unmounting. Nothing here waits for the filesystem, except where it says. */
#pragma once

#include "backend/base/err.h"

struct mounted {
	int fuse;     /* /dev/fuse */
	int writable; /* the root, for the publisher: on a detached, writable copy where possible */
};

/* `path` with links resolved, without touching what may be mounted on it. The caller frees it. */
char *mountpoint_resolve(const char *path, struct err *err);
/* Whether a leasefs, living or dead, is mounted on the resolved `path`. */
bool mountpoint_is_ours(const char *path);
/* Whether `fd` is open on the root of the filesystem that is mounted on `path`. */
bool mountpoint_has_root(const char *path, int fd);
/* Unmounts what killed daemons left on `path`. A leasefs that answers there is an error. */
int mountpoint_clear(const char *path, struct err *err);

/* As root, or else through fusermount3. */
int mountpoint_mount(const char *path, struct mounted *mounted, struct err *err);
/*
 * For `run`, which must have no other thread: in a new mount namespace as root, and otherwise
 * through fusermount3 or in a new user namespace.
 */
int mountpoint_mount_privately(const char *path, struct mounted *mounted, struct err *err);
/* Takes noexec off a mount that an older release made, if it may. */
void mountpoint_allow_programs(const char *path);
/* Even while files are open. */
void mountpoint_unmount(const char *path);
