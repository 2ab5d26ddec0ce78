/*
 * Lets the command and systemd talk as if the command were the process that systemd started.
 * systemd hears only that process, so the notifier takes the command's messages and sends them as
 * its own. They also say when a command is ready, with or without systemd.
 */
#pragma once

#include "backend/base/buf.h"

#include <sys/types.h>

struct child;

/* Finds out whether there is a NOTIFY_SOCKET to relay to. */
void service_manager_open(void);
/* Call it before `child` is started. It gets a socket if there is one to relay to, or if `needed`.
 */
void service_manager_prepare(const struct child *child, bool needed);
/* Whether a process of its tree has said READY=1 since. */
bool service_manager_heard_ready(const struct child *child);
/* For a notifier without a command, which is a service itself. */
void service_manager_say_ready(void);
/* Call it after each step. It feeds the watchdog while there is no command that could. */
void service_manager_step(void);

/*
 * Appends, NUL-separated, the variables that differ for this process, which is to become the
 * command of the process `notifier`.
 */
void service_manager_variables(pid_t notifier, struct buf *out);
