/* Asks a new process whether it is ready, in the way that the manifest's `ready` says. */
#pragma once

#include "mount/notify/child.h"

/* `child` is NULL for a process that is not the notifier's own. Without `ready`, any that runs is.
 */
void readiness_start(struct pinned *pinned, const struct child *child);
/* If not, there will be another step when that may have changed. Never once it is stopped. */
bool readiness_is_reached(void);
void readiness_stop(void);

msec_t readiness_timeout(void);
/* Why it is not, for a log. */
const char *readiness_why(void);
