/*
 * What /proc says about processes. It may be absent, or belong to an outer pid namespace, so a pid
 * here is always the one that /proc uses, which need not be the one that kill() takes.
 */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

#include <stddef.h>
#include <sys/types.h>

struct procfs_entry {
	pid_t pid, parent, group, session;
	char state;       /* 'Z' for a zombie */
	uint64_t started; /* clock ticks after boot; with the pid, it names the process for good */
};

/* 0 without /proc. */
pid_t procfs_self(void);
bool procfs_read(pid_t pid, struct procfs_entry *entry);
/* On clock_now()'s clock. */
msec_t procfs_started_at(const struct procfs_entry *entry);

/*
 * The caller's descendants, parents first, less those that `skip` picks and theirs. `skip` may be
 * NULL. It reads of no other process, and needs CONFIG_PROC_CHILDREN. The caller frees the array.
 */
struct procfs_entry *procfs_descendants(bool (*skip)(const struct procfs_entry *), size_t *count);
/* Never reaches a later process that took the pid. */
void procfs_signal(const struct procfs_entry *entry, int signal);

/* These two take pids as kill() does, and are false unless /proc uses the same. */
/* Whether `pid` is `tree`, or one of its descendants. */
bool procfs_is_within(pid_t pid, pid_t tree);
/* Whether `id` is its real or saved "Uid" or "Gid". */
bool procfs_has_id(pid_t pid, const char *kind, unsigned id);

/* "TYPE SOURCE OPTIONS" of the filesystem on `device`, or NULL. The caller frees it. */
char *procfs_describe_mount(dev_t device);
/* An object whose keys are "/" and the caller's mount points, but for those of leasefs. */
json_t *procfs_mount_points(struct err *err);

enum disposition { DISPOSITION_NONE, DISPOSITION_BLOCKED, DISPOSITION_CAUGHT };

enum disposition procfs_disposition(pid_t pid, int signal);
