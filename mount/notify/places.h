/*
 * Shows a task's files where its blocks ask for them: `link` and `copy_to`, made with the
 * notifier's own rights, and in a sandbox the links that the daemon mounts over files. It compares
 * and mends.
 */
#pragma once

#include "mount/notify/notify.h"
#include "mount/notify/pinned.h"

/* Returns 0 when all are in place, 1 while the daemon has links to mount, or -1. */
int places_update(const struct notify_command *command, const struct pinned *pinned,
		  struct err *err);
