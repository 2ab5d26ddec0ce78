/*
 * A permit tells the next worker that it may open a task's files before it has restored the task,
 * and what to report of that. A task has one only while its nodes alone say who may read what.
 */
#include "backend/base/arena.h"
#include "fs/fuse/internal.h"

#include <string.h>

/* A stored format, and a hint. */
struct permit {
	uint64_t directory;
	uint64_t generation;
	int64_t until; /* no file can be withheld before this */
	char labels[]; /* JSON, or empty */
};

/* Those that the last worker left, by directory, until this one has restored its tasks. */
static struct map left;

void permits_load(bool are_valid)
{
	size_t count;
	AUTO_FREE struct permit **permits = (struct permit **)arena_survivors(ARENA_PERMIT, &count);

	for (size_t i = 0; i < count; i++)
		if (are_valid)
			map_put(&left, &permits[i]->directory, sizeof(uint64_t), permits[i]);
		else
			arena_free(permits[i]);
}

void permits_drop_unclaimed(void)
{
	map_clear(&left, arena_free);
}

void permit_claim(struct taskdir *dir)
{
	if (dir->root)
		dir->permit = map_remove(&left, &dir->root->record->id, sizeof(uint64_t));
	dir->permitted = task_access_revision(dir->task);
}

void taskdir_withdraw_permit(struct taskdir *dir)
{
	arena_free(dir->permit);
	dir->permit = NULL;
}

static msec_t first_withheld_at(const struct task *task)
{
	const struct task_spec *spec = task_spec(task);
	msec_t end = NEVER;

	if (spec->max_stale_ms >= NEVER)
		return NEVER;
	if (task_state(task) != SECRET_FRESH)
		return 0;
	for (size_t i = 0; i < spec->block_count; i++)
		end = msec_min(end, task_block(task, i).end);
	return end + spec->max_stale_ms;
}

static struct permit *new_permit(const struct taskdir *dir)
{
	AUTO_BUF struct buf labels = { 0 };
	struct permit *permit;

	if (task_spec(dir->task)->labels)
		json_write(&labels, task_spec(dir->task)->labels);
	permit = arena_alloc(ARENA_PERMIT, sizeof(*permit) + labels.len + 1);
	permit->directory = dir->root->record->id;
	memcpy(permit->labels, buf_str(&labels), labels.len);
	arena_commit_hint(permit);
	return permit;
}

void permit_review(struct taskdir *dir)
{
	uint64_t revision = task_access_revision(dir->task);

	if (dir->permitted != revision)
		taskdir_withdraw_permit(dir);
	dir->permitted = revision;
	if (!dir->permit && dir->revoked == revision && dir->root && dir->place != TASKDIR_IS_ROOT)
		dir->permit = new_permit(dir);
	if (!dir->permit)
		return;
	dir->permit->generation = task_generation(dir->task);
	dir->permit->until = first_withheld_at(dir->task);
}

static const struct permit *permit_of(const struct node *directory)
{
	const struct taskdir *dir = directory->owner;

	return dir ? dir->permit : map_get(&left, &directory->record->id, sizeof(uint64_t));
}

const struct node *permit_directory(const struct node *node)
{
	while (node && !permit_of(node))
		node = node->parent;
	return node;
}

bool permit_covers(const struct node *node)
{
	const struct node *directory = permit_directory(node);

	return directory && clock_now() < permit_of(directory)->until &&
	       node->record->place == NODE_LINKED &&
	       node->record->generation != CANDIDATE_GENERATION &&
	       !(node->record->flags & (NODE_VOLATILE | NODE_PLACEHOLDER | NODE_REVOKED));
}

void permit_report_open(fuse_req_t req, const struct node *node)
{
	const struct node *directory = permit_directory(node);
	const struct permit *permit = permit_of(directory);
	uint64_t generation = node->record->generation;
	struct err ignored;
	AUTO_JSON json_t *labels = json_parse(permit->labels, strlen(permit->labels), &ignored);

	kernel_hooks.labelled(directory->record->name, labels);
	kernel_tell_open(req, directory, directory->record->name, node,
			 generation ? generation : permit->generation, 0);
}
