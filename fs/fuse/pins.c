/* An open directory of a generation is a pin, which keeps that generation. */
#include "fs/fuse/internal.h"

#include <errno.h>

struct taskdir *pins_task_of(const struct node *node)
{
	struct taskdir *dir = tree_owner(node);
	uint64_t generation = node->record->generation;

	if (!generation || generation == CANDIDATE_GENERATION || !S_ISDIR(node->record->mode))
		return NULL;
	return dir && dir->task ? dir : NULL;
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
	int error;

	if (!task_may_pin(dir->task, node->record->generation, process, thread == dir->follower))
		return EMFILE;
	pins_changed(dir, node);
	error = task_pin(dir->task, node->record->generation, process);
	if (thread == dir->follower)
		task_note_follower(dir->task, process);
	return error;
}

void pins_close(struct handle *handle)
{
	const struct node *node = tree_node(handle->node);
	struct taskdir *dir = tree_owner(node);

	if (pins_task_of(node)) {
		task_unpin(dir->task, node->record->generation, handle->pid);
		pins_changed(dir, node);
	} else if (dir && dir->task && node == taskdir_meta_directory(dir)) {
		task_hang_up(dir->task, handle->id);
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
