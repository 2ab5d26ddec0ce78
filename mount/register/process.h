/* What the keeper says of a sandbox's process. Loop thread. */
#pragma once

#include "mount/ipc/process.h"

/* In both the error's code is ESRCH if it has ended. The caller closes `pidfd`, even then. */

/* Pins it, and sets `started`. */
int sandbox_process_open(pid_t pid, struct sandbox_process *process, struct err *err);
/* Sets everything, for the process that connected `socket`. */
int sandbox_process_of_peer(int socket, struct sandbox_process *process, struct err *err);

/* Its "uid_map" or "gid_map", which the caller frees; NULL if it has the keeper's ids. */
char *sandbox_process_id_map(const struct sandbox_process *process, const char *name);
