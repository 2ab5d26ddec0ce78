/* A process in a sandbox, held so that it cannot be mistaken for a later one with its pid. */
#pragma once

#include "backend/base/err.h"

#include <stdint.h>
#include <sys/types.h>

struct sandbox_process {
	pid_t pid;
	uint64_t started; /* clock ticks after boot */
	uid_t uid;
	gid_t gid;
	ino_t mount_namespace;
	int pidfd; /* readable once it has ended */
};

/* The error's code is ESRCH if it has ended. On success the caller closes `pidfd`. */
int sandbox_process_open(pid_t pid, struct sandbox_process *process, struct err *err);
/* The process that connected `socket`, with the uid and gid that it had then. */
int sandbox_process_of_peer(int socket, struct sandbox_process *process, struct err *err);

bool sandbox_process_same(const struct sandbox_process *a, const struct sandbox_process *b);
/* Its directory in /proc, which the caller closes. */
int sandbox_process_dir(const struct sandbox_process *process, struct err *err);
/* Its "uid_map" or "gid_map", which the caller frees; NULL if it has this process's ids. */
char *sandbox_process_id_map(const struct sandbox_process *process, const char *name);
/* Whether it is in this process's mount namespace, or in that of init. */
bool sandbox_process_on_host(const struct sandbox_process *process);
