/* Goes through every task over several turns of the loop, so that readers are served in between. */
#pragma once

#include "backend/base/timer.h"
#include "mount/tasks/tasks.h"

/* Embed it, and set the two functions. Neither is called from inside walk_start(). */
struct tasks_walk {
	void (*each)(struct tasks_walk *walk, const struct task_entry *entry);
	void (*done)(struct tasks_walk *walk); /* it may free the walk */
	char **names;
	size_t next, count;
	struct timer timer;
};

/* In name order. A task that ends meanwhile is left out. */
void walk_start(struct tasks_walk *walk);
