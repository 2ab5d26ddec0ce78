/*
 * How the keeper's children give up their rights: another user, no capabilities, no_new_privs,
 * Landlock and a seccomp filter. The process must have no other thread. What the host does not
 * offer is done without, and the worker is told.
 */
#pragma once

#include "mount/ipc/launch.h"

/* As whom they run. */
struct account {
	uid_t uid;
	gid_t gid;
	struct err why_root; /* if that is root; else empty */
};

/* WORKER_USER for a root keeper, with whom it shares `state_dir`; failing that, its own. */
struct account confine_choose_account(const char *state_dir);

/* The `unconfined` of a worker started from this process, its state directory aside. */
json_t *confine_foresee(void);

/* It sets `state_dir` and `unconfined` in `start`. */
int confine_worker(const struct account *account, struct worker_start *start, struct err *err);
/*
 * It keeps CAP_DAC_OVERRIDE, since it renames in every task's directory beneath `root`. One that
 * `writes` real files there stays the keeper's user, and may give them to another.
 */
int confine_publisher(const struct account *account, int root, bool writes, struct err *err);
/* Each renderer narrows this further. */
int confine_renderer(const struct account *account, struct err *err);
