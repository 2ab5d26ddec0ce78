/*
 * How leasefs-runtime learns a container's variables, and that its command has started: from then
 * on the notifier holds a sealed memfd with the newest. So an exec needs neither the daemon nor any
 * path that the container could redirect.
 */
#pragma once

#include "backend/base/buf.h"

#include <sys/types.h>

/* For the notifier. Both take and give NUL-separated variables. */
void shared_variables_put(const struct buf *variables, const char *dir);
bool shared_variables_exist(void);
/* For the runtime. False if process `pid` holds none. */
bool shared_variables_get(pid_t pid, struct buf *variables);
