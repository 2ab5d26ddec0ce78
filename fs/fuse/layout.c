/*
 * Brings a task's nodes in line with its blocks. It compares and mends, so it finishes whatever a
 * dead worker left half done.
 */
#include "fs/fuse/internal.h"

#include "backend/base/well_known.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

struct pass {
	struct taskdir *dir;
	struct node_attributes directory, file; /* what the task's own nodes get */
	bool is_last;                           /* the files are in place */
};

/* Nodes that are wanted get this mark; listed ones without it are removed. */
static uint32_t wanted_mark;

static struct pass begin_pass(struct taskdir *dir)
{
	const struct task_spec *spec = task_spec(dir->task);

	return (struct pass){ .dir = dir,
			      .directory = owners_of_directory(spec),
			      .file = owners_of_task_file(spec) };
}

static bool has_attributes(const struct node *node, const struct node_attributes *wanted)
{
	const struct node_record *record = node->record;

	return record->mode == wanted->mode && record->uid == wanted->uid &&
	       record->gid == wanted->gid;
}

static bool has_bytes(const struct node *node, const struct buf *data)
{
	return tree_size(node) == data->len &&
	       memcmp(tree_bytes(node), buf_str(data), data->len) == 0;
}

/* A node that is on its way out, or of the wrong type, has to go before its name can be used. */
static bool is_in_the_way(const struct pass *pass, struct node *node, mode_t wanted)
{
	if (!node || (!(node->record->flags & NODE_DOOMED) &&
		      S_ISDIR(node->record->mode) == S_ISDIR(wanted)))
		return false;
	publish_remove(node, &pass->dir->batch);
	pass->dir->batch.failed = true;
	return true;
}

/* A directory keeps its inode, so a new owner or mode is set in place. */
static void give_directory(struct node *node, const struct node_attributes *wanted)
{
	if (has_attributes(node, wanted))
		return;
	node->record->mode = wanted->mode;
	node->record->uid = wanted->uid;
	node->record->gid = wanted->gid;
	kernel_forget_attributes(node->record->id);
}

/* These return NULL if `parent` is NULL or the name is not free yet. */
static struct node *ensure_directory(const struct pass *pass, struct node *parent, const char *name,
				     const struct node_attributes *wanted)
{
	struct node *node = parent ? tree_child(parent, name) : NULL;

	if (!parent || is_in_the_way(pass, node, wanted->mode))
		return NULL;
	if (!node) {
		node = tree_stage(parent, name, wanted, NULL, NULL);
		tree_link(node);
	}
	node->mark = wanted_mark;
	/* Not while it may hold what was made for others. */
	if (pass->is_last)
		give_directory(node, wanted);
	return node;
}

/* Makes the directories that lead to `*path`, and leaves its last name there. */
static struct node *ensure_parents(const struct pass *pass, struct node *top, const char **path)
{
	for (const char *slash; (slash = strchr(*path, '/')); *path = slash + 1) {
		AUTO_FREE char *name = xmemdup(*path, (size_t)(slash - *path));

		top = ensure_directory(pass, top, name, &pass->directory);
	}
	return top;
}

/* Returns the node that holds the bytes, which may still be staged. */
static struct node *ensure_file(const struct pass *pass, struct node *top, const char *path,
				const struct node_attributes *wanted, const struct buf *data,
				const struct node *like)
{
	struct node *parent = ensure_parents(pass, top, &path);
	struct node *node = parent ? tree_child(parent, path) : NULL;

	if (!parent || is_in_the_way(pass, node, wanted->mode))
		return NULL;
	if (node)
		node->mark = wanted_mark;
	/* What a generation's directory has once shown, it keeps. */
	if (node &&
	    (parent->record->generation || (has_attributes(node, wanted) && has_bytes(node, data))))
		return node;
	node = tree_stage(parent, path, wanted, data, like);
	node->mark = wanted_mark;
	if (parent->record->generation)
		tree_link(node);
	else
		publish_link(node, &pass->dir->batch);
	return node;
}

/* Where a block's placeholder goes, and its name, which the caller frees. */
static struct node *ensure_block_directory(const struct pass *pass, struct node *top,
					   const struct block_spec *block, char **placeholder)
{
	const char *name = block->name;
	struct node *parent = ensure_parents(pass, top, &name);

	*placeholder = xasprintf(PLACEHOLDER_PREFIX "%s", block->is_file ? name : "");
	return block->is_file ? parent : ensure_directory(pass, parent, name, &pass->directory);
}

static void ensure_placeholder(struct node *parent, const char *name, struct node_attributes wanted)
{
	struct node *node = tree_child(parent, name);

	if (!node || !has_attributes(node, &wanted)) {
		wanted.flags = NODE_PLACEHOLDER | NODE_UNLISTED | NODE_VOLATILE;
		node = tree_stage(parent, name, &wanted, NULL, NULL);
		tree_link(node);
	}
	node->mark = wanted_mark;
}

struct node *layout_parent(enum taskdir_place place)
{
	struct node *root = tree_node(TREE_ROOT);

	return place == TASKDIR_IN_SANDBOXES ? tree_child(root, SANDBOXES) : root;
}

/* The directory of an earlier task of this name may still be bound, where its owners are at home.
 */
static void unpark(const struct pass *pass)
{
	struct node *node = tree_parked(pass->dir->name);

	if (node && node->record->uid == pass->directory.uid &&
	    node->record->gid == pass->directory.gid && !tree_child(node, META_DIRECTORY))
		tree_link(node);
	else if (node)
		tree_detach(node);
}

static struct node *ensure_root(const struct pass *pass)
{
	const struct node_attributes private = tree_private_directory();
	struct node *parent = tree_node(TREE_ROOT);

	if (pass->dir->place == TASKDIR_IS_ROOT) {
		give_directory(parent, &pass->directory);
		return parent;
	}
	if (pass->dir->place == TASKDIR_IN_SANDBOXES)
		parent = ensure_directory(pass, parent, SANDBOXES, &private);
	else
		unpark(pass);
	return ensure_directory(pass, parent, pass->dir->name, &pass->directory);
}

static struct node *stage_status(const struct pass *pass, struct node *meta, const struct buf *text)
{
	struct node_attributes wanted = pass->file;

	wanted.flags = NODE_VOLATILE;
	return tree_stage(meta, STATUS_FILE, &wanted, text, NULL);
}

struct node *layout_stage_status(struct taskdir *dir, bool always)
{
	struct node *meta = taskdir_meta_directory(dir), *linked = tree_child(meta, STATUS_FILE);
	AUTO_JSON json_t *status = task_status(dir->task);
	AUTO_BUF struct buf text = { 0 };
	struct pass pass = begin_pass(dir);

	json_write(&text, status);
	buf_add_char(&text, '\n');
	if (!always && linked && has_bytes(linked, &text) && has_attributes(linked, &pass.file))
		return NULL;
	return stage_status(&pass, meta, &text);
}

/*
 * `env` is like any file: it is not there until all that goes into it has a value, nor once a value
 * is taken away. A block that is added later does not hold up the others.
 */
static bool lacks_env(const struct taskdir *dir, const struct node *meta)
{
	struct block_view worst = task_environment(dir->task);

	return worst.spec && !worst.output && (worst.lost || !tree_child(meta, ENV_FILE));
}

static void make_skeleton(struct taskdir *dir, bool is_last)
{
	struct pass pass = begin_pass(dir);
	struct node *meta;

	pass.is_last = is_last;
	wanted_mark++;
	dir->root = ensure_root(&pass);
	if (!dir->root)
		return;
	dir->root->owner = dir;
	meta = ensure_directory(&pass, dir->root, META_DIRECTORY, &pass.directory);
	/* Only to be listed: a lookup fills it in. */
	if (meta && !tree_child(meta, STATUS_FILE))
		tree_link(stage_status(&pass, meta, NULL));
	if (meta && (!tree_child(meta, ENV_FILE) || lacks_env(dir, meta)))
		ensure_placeholder(meta, PLACEHOLDER_PREFIX ENV_FILE,
				   owners_of_variables(task_spec(dir->task)));
	for (size_t i = 0; i < task_spec(dir->task)->block_count; i++) {
		struct block_view block = task_block(dir->task, i);
		AUTO_FREE char *name = NULL;
		struct node *parent = ensure_block_directory(&pass, dir->root, block.spec, &name);

		/* A restored block has its value before its files are there. */
		if (parent && (!block.output || block.absent || !tree_child(meta, CURRENT_LINK)))
			ensure_placeholder(parent, name, owners_of_block(block.spec));
	}
}

void layout_skeleton(struct taskdir *dir)
{
	make_skeleton(dir, false);
}

static void drop_unmarked_placeholders(struct node *directory)
{
	for (struct node *child = TAILQ_FIRST(&directory->listing), *next; child; child = next) {
		next = TAILQ_NEXT(child, link);
		if (child->record->flags & NODE_PLACEHOLDER && child->mark != wanted_mark)
			tree_detach(child);
		else if (!child->record->generation)
			drop_unmarked_placeholders(child);
	}
}

void layout_finish(struct taskdir *dir)
{
	make_skeleton(dir, true);
	publish_disown(&dir->batch);
	drop_unmarked_placeholders(dir->root);
}

static void remove_unmarked(const struct pass *pass, struct node *directory)
{
	for (struct node *child = TAILQ_FIRST(&directory->listing), *next; child; child = next) {
		next = TAILQ_NEXT(child, link);
		if (child->record->flags & NODE_UNLISTED ||
		    child == taskdir_meta_directory(pass->dir))
			continue;
		if (child->mark != wanted_mark)
			publish_remove(child, &pass->dir->batch);
		else
			remove_unmarked(pass, child);
	}
}

static void ensure_block_files(const struct pass *pass, struct node *snapshot,
			       const struct block_spec *block, const struct output *output)
{
	struct node_attributes wanted = owners_of_block(block);
	AUTO_FREE char *placeholder = NULL;

	ensure_block_directory(pass, snapshot, block, &placeholder);
	for (size_t i = 0; i < output->file_count; i++) {
		const struct output_file *file = &output->files[i];
		const struct node *shown = NULL;

		wanted.mtime = file->mtime;
		wanted.blob = file->blob;
		if (snapshot->record->generation != CANDIDATE_GENERATION)
			shown = ensure_file(pass, pass->dir->root, file->path, &wanted, &file->data,
					    NULL);
		ensure_file(pass, snapshot, file->path, &wanted, &file->data, shown);
	}
}

static void ensure_variables(const struct pass *pass, struct node *meta, struct node *snapshot)
{
	struct node_attributes wanted = owners_of_variables(task_spec(pass->dir->task));
	AUTO_BUF struct buf variables = { 0 }, quoted = { 0 };

	task_write_environ(pass->dir->task, &variables);
	task_write_env_file(&variables, &quoted);
	ensure_file(pass, snapshot, ENVIRON_FILE, &wanted, &variables, NULL);
	if (!lacks_env(pass->dir, meta))
		ensure_file(pass, meta, ENV_FILE, &wanted, &quoted, NULL);
	else if (tree_child(meta, ENV_FILE))
		publish_remove(tree_child(meta, ENV_FILE), &pass->dir->batch);
}

static void ensure_current(const struct pass *pass, struct node *meta, struct node *snapshot)
{
	AUTO_BUF struct buf manifest = { 0 }, target = { 0 };
	struct node_attributes symlink = pass->file;

	task_write_manifest(pass->dir->task, &manifest);
	ensure_file(pass, snapshot, MANIFEST_FILE, &pass->file, &manifest, NULL);
	/* Last, so that whoever it wakes finds every other file in place. */
	symlink.mode = S_IFLNK | 0777;
	buf_add_str(&target, snapshot->record->name);
	if (!pass->dir->batch.failed)
		ensure_file(pass, meta, CURRENT_LINK, &symlink, &target, NULL);
}

void layout_generation(struct taskdir *dir)
{
	struct pass pass = begin_pass(dir);
	struct node_attributes hidden = pass.directory;
	struct node *meta = taskdir_meta_directory(dir), *snapshot;
	AUTO_FREE char *name = xasprintf(GENERATION_PREFIX "%" PRIu64, task_generation(dir->task));

	hidden.flags = NODE_UNLISTED;
	hidden.generation = task_generation(dir->task);
	snapshot = hidden.generation ? ensure_directory(&pass, meta, name, &hidden) : NULL;
	for (size_t i = 0; snapshot && i < task_spec(dir->task)->block_count; i++) {
		struct block_view block = task_block(dir->task, i);

		if (block.output)
			ensure_block_files(&pass, snapshot, block.spec, block.output);
	}
	remove_unmarked(&pass, dir->root);
	ensure_variables(&pass, meta, snapshot);
	if (snapshot)
		ensure_current(&pass, meta, snapshot);
}

/* Only the task's user may enter it: its other readers are to see nothing unchecked. */
static void make_candidate(struct taskdir *dir, struct node *meta, const char *name)
{
	struct pass pass = begin_pass(dir);
	struct node_attributes hidden = pass.directory;
	struct node_attributes of_variables = owners_of_variables(task_spec(dir->task));
	AUTO_BUF struct buf manifest = { 0 }, variables = { 0 };
	struct node *candidate;

	hidden.mode = S_IFDIR | 0700;
	hidden.flags = NODE_UNLISTED | NODE_NO_GRACE;
	hidden.generation = CANDIDATE_GENERATION;
	candidate = ensure_directory(&pass, meta, name, &hidden);
	for (size_t i = 0; i < task_spec(dir->task)->block_count; i++) {
		struct block_view block = task_block(dir->task, i);

		if (block.candidate)
			ensure_block_files(&pass, candidate, block.spec, block.candidate);
	}
	task_write_candidate(dir->task, &manifest, &variables);
	ensure_file(&pass, candidate, ENVIRON_FILE, &of_variables, &variables, NULL);
	ensure_file(&pass, candidate, MANIFEST_FILE, &pass.file, &manifest, NULL);
}

void layout_candidate(struct taskdir *dir)
{
	struct node *meta = taskdir_meta_directory(dir);
	const char *name = task_candidate(dir->task);

	if (!meta)
		return;
	for (struct node *child = TAILQ_FIRST(&meta->listing), *next; child; child = next) {
		next = TAILQ_NEXT(child, link);
		if (child->record->generation == CANDIDATE_GENERATION &&
		    !streq(child->record->name, name) && !(child->record->flags & NODE_DOOMED))
			publish_remove(child, NULL);
	}
	if (name && !tree_child(meta, name))
		make_candidate(dir, meta, name);
}
