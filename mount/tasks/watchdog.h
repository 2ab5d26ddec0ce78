/* The worker's side of the board: whether its loop is busy, and which tasks it has in hand. */
#pragma once

#include <stdbool.h>

/* Reads what the last worker left on the board, and starts reporting the loop to `timer_fd`. */
void watchdog_start(int timer_fd);
/* For task_host. Any thread. */
void watchdog_in_hand(const char *task);
/* Whether each of the last two workers faulted or hung on a thread that had this task in hand. */
bool watchdog_is_culprit(const char *task);
