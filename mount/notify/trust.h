/*
 * Whom the notifier believes. A task's directory names programs to run and files to write, and the
 * daemon is sent credentials, so neither may be a stranger's (path.h). Refusals have code EPERM.
 */
#pragma once

#include "backend/base/err.h"

/* `control` is a task's .leasefs. */
int trust_directory(int control, struct err *err);
/* `socket` is connected. */
int trust_daemon(int socket, struct err *err);
