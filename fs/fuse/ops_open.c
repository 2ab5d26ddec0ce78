/* Opening and closing, and the gate on withheld files. */
#include "backend/base/process.h"
#include "fs/fuse/internal.h"

#include <errno.h>

static void note_status_reader(struct taskdir *dir, pid_t thread)
{
	taskdir_note_waiting(dir);
	dir->follower = thread;
	/* Its pins may be from before this worker. */
	if (task_has_unknown_pins(dir->task))
		task_note_follower(dir->task, process_of(thread));
}

static void grant(fuse_req_t req, const struct taskdir *dir, struct node *node,
		  struct fuse_file_info *file)
{
	const struct fuse_ctx *reader = fuse_req_ctx(req);
	bool is_new;

	file->fh = kernel_request()->unique;
	file->keep_cache = 1;
	is_new = tree_open(node, file->fh, reader->pid, reader->uid);
	if (is_new && dir)
		report_open(req, dir, node, 0);
	else if (is_new)
		permit_report_open(req, node);
	fuse_reply_open(req, file);
}

void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file)
{
	struct node *node = tree_node(id);
	struct taskdir *dir = tree_owner(node);

	if ((file->flags & O_ACCMODE) != O_RDONLY || file->flags & O_TRUNC) {
		fuse_reply_err(req, EROFS);
	} else if (!node || node->expired) {
		reply_stale(req);
	} else if (!dir && permit_directory(node)) {
		/* early_can_answer() has judged it. */
		grant(req, NULL, node, file);
	} else if (!dir) {
		fuse_reply_err(req, ENOENT);
	} else if (node->record->flags & NODE_PLACEHOLDER) {
		waiting_open(req, dir, node);
	} else if (node->record->flags & NODE_REVOKED) {
		/* So a path through `current` is walked again. */
		report_open(req, dir, node, ESTALE);
	} else if (taskdir_withholds(dir, node)) {
		report_open(req, dir, node, EKEYEXPIRED);
	} else {
		if (node->record->flags & NODE_VOLATILE)
			note_status_reader(dir, fuse_req_ctx(req)->pid);
		grant(req, dir, node, file);
	}
}

void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file)
{
	struct node *node = tree_node(id);
	struct taskdir *dir = node ? pins_task_of(node) : NULL;
	const struct fuse_ctx *reader = fuse_req_ctx(req);
	pid_t pid = dir ? process_of(reader->pid) : reader->pid;
	int error = node && node->record->place != NODE_DETACHED ? 0 : ESTALE;

	file->fh = kernel_request()->unique;
	if (!error && dir && !tree_handle(file->fh))
		error = pins_add(dir, node, reader->pid, pid);
	if (error) {
		fuse_reply_err(req, error);
		return;
	}
	tree_open(node, file->fh, pid, reader->uid);
	fuse_reply_open(req, file);
}

void op_release(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *file)
{
	struct handle *handle = tree_handle(file->fh);

	if (handle)
		pins_close(handle);
	fuse_reply_err(req, 0);
}
