/*
 * --keep-pid, for a command that must be a container's first process. The notifier moves to a
 * child, and acts on the command as on any process that something else started.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"
#include "mount/notify/notify.h"

/* Returns only in the child, with `command` changed to suit. The parent becomes the command. */
int keep_pid_split(struct notify_command *command, struct err *err);
/* Lets the parent go on, with these variables. */
void keep_pid_release(const struct buf *variables);
