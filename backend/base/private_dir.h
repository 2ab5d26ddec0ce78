/*
 * A directory in memory for secrets in the clear: under XDG_RUNTIME_DIR if that is this user's,
 * and otherwise under /dev/shm. Blocking.
 */
#pragma once

#include "backend/base/err.h"

struct private_dir {
	char *path; /* NULL until it is made */
	int fd;     /* the directory, locked; close-on-exec */
};

#define AUTO_PRIVATE_DIR CLEANUP(private_dir_remove)

/*
 * Makes it, with the mode 0700, and forks a process that removes it when the last copy of
 * `fd` is closed. So it goes however the caller ends, even by SIGKILL; and if that process is
 * killed too, at this user's next call. Call it before there is a thread, and before reading a
 * secret.
 */
int private_dir_make(struct private_dir *dir, struct err *err);
/* Removes it now, with all that it holds. Does nothing to a zeroed one. */
void private_dir_remove(struct private_dir *dir);
