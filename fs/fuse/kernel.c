/* What the handlers need of the session: the request in hand, and ways to tell the kernel. */
#include "backend/base/log.h"
#include "fs/fuse/internal.h"

#include <errno.h>

struct session_hooks kernel_hooks;

static struct fuse_session *session;
static const struct fuse_in_header *current_request;
static bool has_resumed;

void kernel_attach(struct fuse_session *started, const struct session_hooks *hooks)
{
	session = started;
	kernel_hooks = *hooks;
}

void kernel_has_resumed(void)
{
	has_resumed = true;
}

const struct fuse_in_header *kernel_request(void)
{
	return current_request;
}

bool kernel_is_resuming(void)
{
	return !has_resumed;
}

void kernel_replay(const struct fuse_in_header *request)
{
	struct fuse_buf buffer = { .size = request->len, .mem = (void *)request };

	current_request = request;
	fuse_session_process_buf(session, &buffer);
	current_request = NULL;
}

/* Attributes alone: that takes no lock which a waiting request could hold. */
void kernel_forget_attributes(uint64_t node)
{
	if (session)
		fuse_lowlevel_notify_inval_inode(session, node, -1, 0);
}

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

void kernel_tell_open(fuse_req_t req, const struct node *top, const char *task,
		      const struct node *node, uint64_t generation, int error)
{
	const struct fuse_ctx *reader = fuse_req_ctx(req);
	AUTO_BUF struct buf path = { 0 };

	if (taskdir_holds_no_secret(node))
		return;
	taskdir_path(top, node, &path);
	kernel_hooks.opened(task, buf_str(&path), generation, reader->uid, reader->pid, error);
}

void report_open(fuse_req_t req, const struct taskdir *dir, const struct node *node, int error)
{
	if (dir->task)
		kernel_tell_open(req, dir->root, dir->name, node, taskdir_generation(dir, node),
				 error);
	if (error)
		fuse_reply_err(req, error);
}
