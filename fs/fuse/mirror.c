#include "fs/fuse/mirror.h"

#include "backend/base/loop.h"
#include "fs/fuse/internal.h"
#include "fs/task/report.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* The notifier's line is a handle with this number, and each pin one with its node's. */
#define LINE TREE_ROOT

static struct io calls;
static struct publish_batch copying;
static struct report_answer answer;

/*
 * An owner can change a real file, and root's notifier obeys the manifest. So what it believes
 * stays the daemon's user's, and is open to the task's user by way of its group.
 */
static struct mirror_entry entry_of(const struct node *node)
{
	const struct node_record *record = node->record;
	struct mirror_entry entry = { record->mode, record->uid, record->gid,
				      (uint32_t)strlen(record->name) + 1, 0 };
	uid_t own = tree_private_directory().uid;

	if (entry.uid != own && (!S_ISREG(entry.mode) || taskdir_holds_no_secret(node))) {
		entry.uid = own;
		entry.mode |= (entry.mode & 0500) >> 3;
	}
	return entry;
}

static bool can_be_opened(const struct taskdir *dir, const struct node *node)
{
	return !(node->record->flags & (NODE_PLACEHOLDER | NODE_REVOKED)) &&
	       !(S_ISREG(node->record->mode) && taskdir_withholds(dir, node));
}

/* What wakes a notifier, or holds what does, comes once all that it tells of is there. */
static bool comes_last(const struct taskdir *dir, const struct node *node)
{
	return node == taskdir_meta_directory(dir) || S_ISLNK(node->record->mode) ||
	       node->record->flags & NODE_VOLATILE;
}

static void describe(const struct taskdir *dir, const struct node *node, struct buf *out)
{
	struct mirror_entry entry = entry_of(node);
	size_t start = out->len;
	const struct node *child;

	buf_add(out, &entry, sizeof(entry));
	buf_add(out, node->record->name, entry.name_size);
	buf_add(out, tree_bytes(node), tree_size(node));
	for (int last = 0; dir && last <= 1; last++)
		TAILQ_FOREACH(child, &node->listing, link)
			if (comes_last(dir, child) == last && can_be_opened(dir, child))
				describe(dir, child, out);
	entry.size = out->len - start - sizeof(entry) - entry.name_size;
	memcpy(out->data + start, &entry, sizeof(entry));
}

/* Once the task has ended, the root is described as empty. */
void mirror_describe(struct buf *out)
{
	const struct node *root = tree_node(TREE_ROOT);
	const struct taskdir *dir = root->owner;

	if (dir)
		taskdir_before_lookup(taskdir_meta_directory(dir), STATUS_FILE);
	describe(dir, root, out);
}

static bool is_wanted(const struct report_call *call, uint64_t generation)
{
	for (size_t i = 0; i < ARRAY_LEN(call->pins); i++)
		if (call->pins[i] == generation)
			return true;
	return false;
}

static int take_call(struct taskdir *dir, const struct report_call *call)
{
	struct node *meta = taskdir_meta_directory(dir), *child;
	struct ucred caller = { 0 };

	getsockopt(calls.fd, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){ sizeof(caller) });
	tree_open(meta, LINE, caller.pid, caller.uid);
	TAILQ_FOREACH(child, &meta->listing, link) {
		struct handle *pin = tree_handle(child->record->id);
		bool wanted = pins_task_of(child) && is_wanted(call, child->record->generation);

		if (pin && !wanted)
			pins_close(pin);
		else if (!pin && wanted && pins_add(dir, child, caller.pid, caller.pid) == 0)
			tree_open(child, child->record->id, caller.pid, caller.uid);
	}
	taskdir_note_waiting(dir);
	dir->fresh_status = 0;
	return task_report(dir->task, LINE, caller.pid, &call->report);
}

static void on_call(struct io *io, uint32_t events);

static void on_copied(struct publish_batch *batch)
{
	answer.error = batch->error;
	send(calls.fd, &answer, sizeof(answer), MSG_DONTWAIT | MSG_NOSIGNAL);
	recv(calls.fd, NULL, 0, MSG_DONTWAIT);
	loop_watch(&calls, calls.fd, EPOLLIN, on_call);
}

/* A call stays in the socket until it is answered, so a successor finds what a dead worker left. */
static void on_call(struct io *io, uint32_t events UNUSED)
{
	struct taskdir *dir = tree_node(TREE_ROOT)->owner;
	struct report_call call;

	loop_unwatch(io);
	if (recv(io->fd, &call, sizeof(call), MSG_PEEK | MSG_DONTWAIT) != sizeof(call))
		return;
	answer = (struct report_answer){ call.serial, dir ? take_call(dir, &call) : -ENOENT, 0 };
	copying = (struct publish_batch){ .done = on_copied };
	publish_mirror(&copying);
}

void mirror_start(int socket)
{
	loop_watch(&calls, socket, EPOLLIN, on_call);
}
