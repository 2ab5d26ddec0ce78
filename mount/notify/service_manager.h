/*
 * Lets the command and systemd talk as if the command were the process that systemd started.
 * systemd hears only that process, so the notifier takes the command's messages and sends them as
 * its own.
 */
#pragma once

#include "backend/base/buf.h"

#include <sys/types.h>

/* Starts to relay, if there is a NOTIFY_SOCKET. Call it before the command is started. */
void service_manager_open(void);
/* Call it after each step. It feeds the watchdog while there is no command that could. */
void service_manager_step(void);

/*
 * Appends, NUL-separated, the variables that differ for this process, which is to become the
 * command of the process `notifier`.
 */
void service_manager_variables(pid_t notifier, struct buf *out);
