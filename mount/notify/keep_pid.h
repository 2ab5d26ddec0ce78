/*
 * --keep-pid, for a command that must be a container's first process. The notifier moves to a
 * child, and acts on the command as on any process that something else started.
 */
#pragma once

#include "mount/notify/notify.h"
#include "mount/notify/pinned.h"

/* Returns only in the child, with `command` changed to suit. The parent becomes the command. */
int keep_pid_split(struct notify_command *command, struct err *err);
/* Lets the parent go on, with the variables and the `listen` of `pinned`, and the NOTIFY_SOCKET. */
void keep_pid_release(const struct pinned *pinned);
