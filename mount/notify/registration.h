/*
 * `leasefs-notify --socket`: registers the task with the daemon, and keeps it registered and
 * mounted through new credentials and new daemons.
 */
#pragma once

#include "backend/base/err.h"
#include "mount/notify/notify.h"

/*
 * Reads the spec, and sets the hooks of `command`, whose `dir` is the mount point. Returns 0, or
 * the exit code.
 */
int registration_setup(struct notify_command *command, const char *socket_path,
		       const char *spec_path, struct err *err);
