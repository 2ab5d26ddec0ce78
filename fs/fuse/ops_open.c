/* Opening and closing: the gate on withheld files, pins, and the record of who read what. */
#include "backend/base/log.h"
#include "backend/base/process.h"
#include "fs/fuse/internal.h"

#include <errno.h>

void reply_stale(fuse_req_t req)
{
	static msec_t next_hint;

	if (timer_now() >= next_hint) {
		log_warn(
			"process %d used a file that was replaced long ago; if it is bind-mounted, "
			"bind the directory instead of the file",
			(int)fuse_req_ctx(req)->pid);
		next_hint = timer_now() + MINUTE;
	}
	fuse_reply_err(req, ESTALE);
}

static bool holds_no_secret(const struct node *node)
{
	return (node->record->flags & (NODE_VOLATILE | NODE_PLACEHOLDER)) == NODE_VOLATILE ||
	       (node->record->generation && streq(node->record->name, MANIFEST_FILE));
}

void report_open(fuse_req_t req, const struct taskdir *dir, const struct node *node, int error)
{
	const struct fuse_ctx *reader = fuse_req_ctx(req);
	AUTO_BUF struct buf path = { 0 };
	uint64_t generation = node->record->generation;

	if (dir->task && !holds_no_secret(node)) {
		taskdir_path(dir, node, &path);
		session_hooks.opened(dir->name, buf_str(&path),
				     generation ? generation : task_generation(dir->task),
				     reader->uid, reader->pid, error);
	}
	if (error)
		fuse_reply_err(req, error);
}

static bool is_withheld(const struct taskdir *dir, const struct node *node)
{
	return task_withheld(dir->task) && taskdir_block(dir, node).state == SECRET_WITHHELD;
}

void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file)
{
	struct node *node = tree_node(id);
	struct taskdir *dir = tree_owner(node);
	const struct fuse_ctx *reader = fuse_req_ctx(req);

	if ((file->flags & O_ACCMODE) != O_RDONLY || file->flags & O_TRUNC) {
		fuse_reply_err(req, EROFS);
	} else if (!node || node->expired) {
		reply_stale(req);
	} else if (!dir) {
		fuse_reply_err(req, ENOENT);
	} else if (node->record->flags & NODE_PLACEHOLDER) {
		waiting_open(req, dir, node);
	} else if (node->record->flags & NODE_REVOKED) {
		/* So a path through `current` is walked again. */
		report_open(req, dir, node, ESTALE);
	} else if (is_withheld(dir, node)) {
		report_open(req, dir, node, EKEYEXPIRED);
	} else {
		/* Whoever reads the status of a task that is not ready is waiting for it. */
		if (node->record->flags & NODE_VOLATILE && !task_ready(dir->task))
			task_want(dir->task, NULL, timer_now() + 2 * SECOND);
		if (node->record->flags & NODE_VOLATILE)
			dir->follower = reader->pid;
		file->fh = session_request()->unique;
		file->keep_cache = 1;
		if (tree_open(node, file->fh, reader->pid, reader->uid))
			report_open(req, dir, node, 0);
		fuse_reply_open(req, file);
	}
}

static struct taskdir *pinned_by(const struct node *node)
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
static int pin(struct taskdir *dir, const struct node *node, pid_t thread, pid_t process)
{
	if (!task_may_pin(dir->task, node->record->generation, process, thread == dir->follower))
		return EMFILE;
	pins_changed(dir, node);
	return task_pin(dir->task, node->record->generation, process);
}

void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file)
{
	struct node *node = tree_node(id);
	struct taskdir *dir = node ? pinned_by(node) : NULL;
	const struct fuse_ctx *reader = fuse_req_ctx(req);
	pid_t pid = dir ? process_of(reader->pid) : reader->pid;
	int error = node && node->record->place != NODE_DETACHED ? 0 : ESTALE;

	file->fh = session_request()->unique;
	if (!error && dir && !tree_handle(file->fh))
		error = pin(dir, node, reader->pid, pid);
	if (error) {
		fuse_reply_err(req, error);
		return;
	}
	tree_open(node, file->fh, pid, reader->uid);
	fuse_reply_open(req, file);
}

void ops_close(struct handle *handle)
{
	const struct node *node = tree_node(handle->node);
	struct taskdir *dir = pinned_by(node);

	if (dir) {
		task_unpin(dir->task, node->record->generation, handle->pid);
		pins_changed(dir, node);
	}
	tree_close(handle);
}

void op_release(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *file)
{
	struct handle *handle = tree_handle(file->fh);

	if (handle)
		ops_close(handle);
	fuse_reply_err(req, 0);
}

void ops_restore_pins(void)
{
	AUTO_FREE struct handle **handles = tree_handles();

	for (size_t i = 0; handles[i]; i++) {
		const struct node *node = tree_node(handles[i]->node);
		const struct taskdir *dir = pinned_by(node);

		if (dir)
			task_pin(dir->task, node->record->generation, handles[i]->pid);
	}
}
