/* An open directory of a generation is a pin, which keeps that generation. */
#include "fs/fuse/internal.h"

#include <errno.h>

struct taskdir *pins_task_of(const struct node *node)
{
	struct taskdir *dir = tree_owner(node);

	return dir && dir->task && S_ISDIR(node->record->mode) && node->record->generation ? dir
											   : NULL;
}

/* The status lists the pins of older generations only. */
static void pins_changed(struct taskdir *dir, const struct node *node)
{
	if (node->record->generation != task_generation(dir->task))
		dir->fresh_status = 0;
}

/* A notifier, of any release, reads status.json just before it pins. */
int pins_add(struct taskdir *dir, const struct node *node, pid_t thread, pid_t process)
{
	if (!task_may_pin(dir->task, node->record->generation, process, thread == dir->follower))
		return EMFILE;
	pins_changed(dir, node);
	return task_pin(dir->task, node->record->generation, process);
}

void pins_close(struct handle *handle)
{
	const struct node *node = tree_node(handle->node);
	struct taskdir *dir = pins_task_of(node);

	if (dir) {
		task_unpin(dir->task, node->record->generation, handle->pid);
		pins_changed(dir, node);
	}
	tree_close(handle);
}

void pins_restore(void)
{
	AUTO_FREE struct handle **handles = tree_handles();

	for (size_t i = 0; handles[i]; i++) {
		const struct node *node = tree_node(handles[i]->node);
		const struct taskdir *dir = pins_task_of(node);

		if (dir)
			task_pin(dir->task, node->record->generation, handles[i]->pid);
	}
}
