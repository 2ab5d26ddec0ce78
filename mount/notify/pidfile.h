/* The process that a pid file names, if whoever could have written the file may signal it. */
#pragma once

#include "backend/base/err.h"

#include <sys/types.h>

/* Returns a pidfd. Fails if that process has ended. */
int pidfile_open(const char *path, pid_t *pid, struct err *err);
