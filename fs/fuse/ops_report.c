/* The one thing that a reader can tell the filesystem: a notifier's report. */
#include "backend/base/process.h"
#include "fs/fuse/internal.h"
#include "fs/task/report.h"

#include <errno.h>
#include <string.h>

static int take_report(const struct fuse_ctx *sender, struct taskdir *dir, uint64_t line,
		       const void *in)
{
	struct report report;

	if (sender->uid != 0 && sender->uid != task_spec(dir->task)->uid) {
		task_hang_up(dir->task, line);
		return -EPERM;
	}
	memcpy(&report, in, sizeof(report));
	dir->fresh_status = 0;
	return task_report(dir->task, line, process_of(sender->pid), &report);
}

void op_ioctl(fuse_req_t req, fuse_ino_t id, unsigned command, void *argument UNUSED,
	      struct fuse_file_info *file, unsigned flags UNUSED, const void *in, size_t in_size,
	      size_t out_size UNUSED)
{
	const struct node *node = tree_node(id);
	struct taskdir *dir = tree_owner(node);
	int result = -ENOTTY;

	if (command == REPORT_IOCTL && in_size == sizeof(struct report) && dir && dir->task &&
	    node == taskdir_meta_directory(dir) && tree_handle(file->fh))
		result = take_report(fuse_req_ctx(req), dir, file->fh, in);
	if (result < 0)
		fuse_reply_err(req, -result);
	else
		fuse_reply_ioctl(req, result, NULL, 0);
}
