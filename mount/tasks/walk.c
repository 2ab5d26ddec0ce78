#include "mount/tasks/walk.h"

#define TASKS_PER_STEP 8

static void step(struct timer *timer)
{
	struct tasks_walk *walk = container_of(timer, struct tasks_walk, timer);

	for (int i = 0; i < TASKS_PER_STEP && walk->next < walk->count; i++) {
		AUTO_FREE char *name = walk->names[walk->next++];

		if (tasks_find(name))
			walk->each(walk, tasks_find(name));
	}
	if (walk->next < walk->count) {
		timer_set(timer, timer_now(), step);
		return;
	}
	free(walk->names);
	walk->done(walk);
}

void walk_start(struct tasks_walk *walk)
{
	AUTO_FREE struct task_entry **all = tasks_all();

	walk->names = NULL;
	walk->next = walk->count = 0;
	for (size_t i = 0; all[i]; i++)
		*PUSH(walk->names, walk->count) = xstrdup(all[i]->name);
	timer_set(&walk->timer, timer_now(), step);
}
