/* What a node is to its task. */
#include "fs/fuse/internal.h"

struct node *taskdir_meta_directory(const struct taskdir *dir)
{
	return dir->root ? tree_child(dir->root, META_DIRECTORY) : NULL;
}

void taskdir_path(const struct node *top, const struct node *node, struct buf *path)
{
	const char *stands_for = str_after(node->record->name, PLACEHOLDER_PREFIX);

	if (node->record->generation)
		for (top = node; top->parent->record->generation;)
			top = top->parent;
	tree_path(stands_for ? node->parent : node, top, path);
	if (stands_for && *stands_for)
		buf_printf(path, "%s%s", path->len ? "/" : "", stands_for);
}

bool taskdir_holds_variables(const struct taskdir *dir, const struct node *node)
{
	const char *name = node->record->name;

	if (node->parent && node->parent == taskdir_meta_directory(dir))
		return streq(name, ENV_FILE) || streq(name, PLACEHOLDER_PREFIX ENV_FILE);
	return node->parent && node->record->generation &&
	       !node->parent->parent->record->generation && streq(name, ENVIRON_FILE);
}

uint64_t taskdir_generation(const struct taskdir *dir, const struct node *node)
{
	uint64_t own = node->record->generation;

	if (own == CANDIDATE_GENERATION)
		return task_generation(dir->task) + 1;
	return own ? own : task_generation(dir->task);
}

struct block_view taskdir_block(const struct taskdir *dir, const struct node *node)
{
	AUTO_BUF struct buf path = { 0 };

	if (taskdir_holds_variables(dir, node))
		return task_environment(dir->task);
	taskdir_path(dir->root, node, &path);
	return task_block_at(dir->task, buf_str(&path));
}

bool taskdir_withholds(const struct taskdir *dir, const struct node *node)
{
	struct block_view block;

	if (!task_withheld(dir->task))
		return false;
	block = taskdir_block(dir, node);
	return block.state == SECRET_WITHHELD &&
	       (node->record->generation != CANDIDATE_GENERATION ||
		block.candidate == block.output);
}

bool taskdir_holds_no_secret(const struct node *node)
{
	return (node->record->flags & (NODE_VOLATILE | NODE_PLACEHOLDER)) == NODE_VOLATILE ||
	       (node->record->generation && streq(node->record->name, MANIFEST_FILE));
}
