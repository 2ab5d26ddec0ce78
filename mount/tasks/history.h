/* What each worker leaves in the arena for the next. A stored format. */
#pragma once

#include "backend/base/arena.h"

#define HISTORY_NAME_SIZE 256

struct history {
	int64_t unused_time;
	uint32_t restarts;
	uint8_t unused_counts[5];
	uint8_t disk_was_read;
	uint8_t ending;                      /* the tasks have been ended for good */
	char in_hand[HISTORY_NAME_SIZE];     /* the loop's task, or "" */
	char failed_with[HISTORY_NAME_SIZE]; /* the task of the thread that faulted */
	char suspect[HISTORY_NAME_SIZE];     /* the task that the worker before failed with */
	char unused[29 * HISTORY_NAME_SIZE]; /* the rest of the size that the format gives it */
};

/* The arena must be attached. */
struct history *history_get(void);
