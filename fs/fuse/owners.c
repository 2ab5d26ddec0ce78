/*
 * Who may read which node. A publication gives access, once the files are the new readers' own.
 * Taking it away waits for nothing, and reaches every generation.
 */
#include "fs/fuse/internal.h"

#include <unistd.h>

struct node_attributes owners_of_directory(const struct task_spec *spec)
{
	return (struct node_attributes){ .mode = S_IFDIR | spec->directory_mode,
					 .uid = spec->uid,
					 .gid = spec->gid };
}

struct node_attributes owners_of_task_file(const struct task_spec *spec)
{
	return (struct node_attributes){ .mode = S_IFREG | (spec->has_group ? 0440U : 0400U),
					 .uid = spec->uid,
					 .gid = spec->gid };
}

struct node_attributes owners_of_block(const struct block_spec *block)
{
	return (struct node_attributes){ .mode = S_IFREG | block->mode,
					 .uid = block->uid,
					 .gid = block->gid };
}

/* The task's user keeps them: they are its environment. */
struct node_attributes owners_of_variables(const struct task_spec *spec)
{
	struct node_attributes wanted = owners_of_task_file(spec);

	for (size_t i = 0; i < spec->block_count; i++) {
		const struct block_spec *block = &spec->blocks[i];

		if (block->sets_env && !(block->mode & (block->gid == spec->gid ? 0040 : 0004)))
			wanted.mode &= ~0070U;
	}
	return wanted;
}

/* Those of root and of the present user stay: a notifier's keeps a running process's lease. */
static void end_pins_of_others(const struct taskdir *dir, const struct node *directory)
{
	AUTO_FREE struct handle **handles = tree_handles();

	for (size_t i = 0; handles[i]; i++) {
		uid_t uid = handles[i]->uid;

		if (handles[i]->node != directory->record->id || uid == 0 ||
		    uid == tree_private_directory().uid || uid == task_spec(dir->task)->uid)
			continue;
		pins_close(handles[i]);
	}
}

static struct node_attributes wanted_for(const struct taskdir *dir, const struct node *node)
{
	const struct task_spec *spec = task_spec(dir->task);
	const struct block_spec *block;

	if (S_ISDIR(node->record->mode))
		return owners_of_directory(spec);
	if (taskdir_holds_variables(dir, node))
		return owners_of_variables(spec);
	block = taskdir_block(dir, node).spec;
	return block ? owners_of_block(block) : owners_of_task_file(spec);
}

static void narrow(const struct taskdir *dir, struct node *node)
{
	struct node_attributes wanted = wanted_for(dir, node);
	struct node_record *record = node->record;
	mode_t kept = wanted.mode | S_IFMT;
	struct node *child;

	kept &= record->uid == wanted.uid ? ~0U : ~0700U;
	kept &= record->gid == wanted.gid ? ~0U : ~0070U;
	if (record->mode & ~kept && !S_ISLNK(record->mode)) {
		if (S_ISDIR(record->mode) && record->generation && node->opens)
			end_pins_of_others(dir, node);
		record->mode &= kept;
		kernel_forget_attributes(record->id);
	}
	TAILQ_FOREACH(child, &node->listing, link)
		narrow(dir, child);
}

void owners_narrow(struct taskdir *dir)
{
	if (!dir->root || dir->narrowed == task_access_revision(dir->task))
		return;
	dir->narrowed = task_access_revision(dir->task);
	narrow(dir, dir->root);
}

static void revoke_beneath(const struct taskdir *dir, struct node *node)
{
	struct block_view block;
	struct node *child;

	TAILQ_FOREACH(child, &node->listing, link)
		revoke_beneath(dir, child);
	if (!S_ISREG(node->record->mode) || streq(node->record->name, MANIFEST_FILE))
		return;
	block = taskdir_block(dir, node);
	if (node->record->generation < block.since ||
	    (!block.spec && !taskdir_holds_variables(dir, node)))
		node->record->flags |= NODE_REVOKED;
}

void owners_revoke_older(struct taskdir *dir)
{
	struct node *meta = taskdir_meta_directory(dir), *child;

	if (!meta || dir->revoked == dir->publishing)
		return;
	dir->revoked = dir->publishing;
	TAILQ_FOREACH(child, &meta->listing, link)
		if (child->record->generation &&
		    child->record->generation < task_generation(dir->task))
			revoke_beneath(dir, child);
}
