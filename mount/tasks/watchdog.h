/* Tells the keeper whether the loop is busy, and the next worker which task was in hand. */
#pragma once

#include "mount/ipc/launch.h"

/* Reads what the last worker left, and starts reporting the loop. */
void watchdog_start(const struct worker_start *start);
/* For task_host. Any thread. */
void watchdog_in_hand(const char *task);
/* Whether each of the last two workers faulted or hung on a thread that had this task in hand. */
bool watchdog_is_culprit(const char *task);
