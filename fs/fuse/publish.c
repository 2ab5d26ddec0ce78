#include "fs/fuse/publish.h"

#include "backend/base/file.h"
#include "backend/base/loop.h"
#include "backend/base/well_known.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* Orders in flight. Few enough that the socket takes them all, however long their paths. */
#define WINDOW 16
/* Orders of one task in a row, while another's wait. */
#define TURN 8

struct change {
	uint64_t node; /* 0 for a copy of the whole tree */
	bool removal;
	struct publish_batch *batch;
	TAILQ_ENTRY(change) link;
};

TAILQ_HEAD(change_list, change);

/* The changes within one task's directory that have not had their turn. It is never empty. */
struct backlog {
	uint64_t directory;
	struct change_list changes;
	unsigned taken;
	TAILQ_ENTRY(backlog) link;
};

static TAILQ_HEAD(, backlog) backlogs = TAILQ_HEAD_INITIALIZER(backlogs);
static struct map backlogs_by_directory;
static struct change_list changes = TAILQ_HEAD_INITIALIZER(changes); /* that have had it */
static struct change *next_unsent;
static size_t in_flight;
static struct io publisher_io;
static pid_t publisher_pid;
static void (*ask_for_publisher)(void);
static ssize_t (*send_copy)(int socket);

static bool is_undone(const struct change *change, const struct node *node)
{
	if (!node || !change->removal)
		return node && node->record->place == NODE_STAGED;
	return node->record->place == NODE_LINKED && node->record->flags & NODE_DOOMED;
}

/* An order with an empty path asks for nothing, and keeps the answers in step. */
static void write_order(const struct change *change, struct publish_order *order)
{
	const struct node *node = tree_node(change->node);
	AUTO_BUF struct buf path = { 0 };

	if (!is_undone(change, node))
		return;
	tree_path(node, NULL, &path);
	if (path.len >= sizeof(order->path))
		return;
	order->parks = (node->record->flags & NODE_PARKS) != 0;
	order->staged = change->removal && !order->parks ? 0 : change->node;
	order->directory = S_ISDIR(node->record->mode);
	memcpy(order->path, buf_str(&path), path.len + 1);
}

static ssize_t send_order(const struct change *change)
{
	struct publish_order order = { 0 };

	if (send_copy)
		return send_copy(publisher_io.fd);
	write_order(change, &order);
	return send(publisher_io.fd, &order,
		    offsetof(struct publish_order, path) + strlen(order.path) + 1,
		    MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* NULL if none waits. */
static struct change *take_in_turn(void)
{
	struct backlog *backlog = TAILQ_FIRST(&backlogs);
	struct change *change = backlog ? TAILQ_FIRST(&backlog->changes) : NULL;

	if (!change)
		return NULL;
	TAILQ_REMOVE(&backlog->changes, change, link);
	TAILQ_INSERT_TAIL(&changes, change, link);
	if (TAILQ_EMPTY(&backlog->changes)) {
		TAILQ_REMOVE(&backlogs, backlog, link);
		free(map_remove(&backlogs_by_directory, &backlog->directory,
				sizeof(backlog->directory)));
	} else if (++backlog->taken % TURN == 0) {
		TAILQ_REMOVE(&backlogs, backlog, link);
		TAILQ_INSERT_TAIL(&backlogs, backlog, link);
	}
	return change;
}

static void send_orders(void)
{
	while (publisher_io.ready && in_flight < (send_copy ? 1 : WINDOW)) {
		if (!next_unsent)
			next_unsent = take_in_turn();
		if (!next_unsent || send_order(next_unsent) < 0)
			return;
		in_flight++;
		next_unsent = TAILQ_NEXT(next_unsent, link);
	}
}

/* The tree, not the publisher's answer, says whether the change was made. */
static void finish(struct change *change, int error)
{
	struct publish_batch *batch = change->batch;
	struct node *node = tree_node(change->node);
	bool failed = is_undone(change, node);

	if (batch && (change->node ? failed && !change->removal : error != 0)) {
		batch->failed = true;
		batch->error = error ? error : ENAMETOOLONG;
		batch->culprit = change->node;
	}
	/* A name that cannot be removed through the kernel, a mount point say, still has to go. */
	if (failed)
		tree_detach(node);
	TAILQ_REMOVE(&changes, change, link);
	free(change);
	if (batch && --batch->pending == 0)
		batch->done(batch);
}

static void lose_publisher(void)
{
	loop_unwatch(&publisher_io);
	fd_close(&publisher_io.fd);
	publisher_pid = 0;
	in_flight = 0;
	next_unsent = TAILQ_FIRST(&changes);
	ask_for_publisher();
}

static void on_answer(struct io *io, uint32_t events UNUSED)
{
	int error;
	ssize_t got = recv(io->fd, &error, sizeof(error), MSG_DONTWAIT);

	if (got < 0 && errno == EAGAIN)
		return;
	if (got != sizeof(error) || !in_flight) {
		lose_publisher();
		return;
	}
	in_flight--;
	finish(TAILQ_FIRST(&changes), error);
	send_orders();
}

static bool holds_tasks(const struct node *directory)
{
	const struct node *root = tree_node(TREE_ROOT);

	return !root->owner && (directory == root || directory == tree_child(root, SANDBOXES));
}

/* By the directory and not its owner, since a task that ends has changes before and after that. */
static struct backlog *backlog_of(const struct node *node)
{
	struct backlog *backlog;
	uint64_t directory;

	while (node && node->parent && !holds_tasks(node->parent))
		node = node->parent;
	directory = node ? node->record->id : 0;
	backlog = map_get(&backlogs_by_directory, &directory, sizeof(directory));
	if (backlog)
		return backlog;
	backlog = NEW(struct backlog);
	backlog->directory = directory;
	TAILQ_INIT(&backlog->changes);
	TAILQ_INSERT_TAIL(&backlogs, backlog, link);
	map_put(&backlogs_by_directory, &directory, sizeof(directory), backlog);
	return backlog;
}

static void enqueue(const struct node *node, bool removal, struct publish_batch *batch)
{
	struct change *change = NEW(struct change);
	struct backlog *backlog = backlog_of(node);

	*change = (struct change){ .node = node ? node->record->id : 0,
				   .removal = removal,
				   .batch = batch };
	TAILQ_INSERT_TAIL(&backlog->changes, change, link);
	if (batch)
		batch->pending++;
	send_orders();
}

void publish_link(struct node *staged, struct publish_batch *batch)
{
	if (!send_copy && staged->parent->record->flags & NODE_SEEN)
		enqueue(staged, false, batch);
	else
		tree_link(staged);
}

void publish_remove(struct node *node, struct publish_batch *batch)
{
	uint8_t flags = node->record->flags;
	bool watchable = !(flags & NODE_UNLISTED) && node->parent->record->flags & NODE_SEEN;

	node->record->flags |= NODE_DOOMED;
	if (!send_copy && (flags & NODE_SEEN || watchable))
		enqueue(node, true, batch);
	else
		tree_detach(node);
}

/* A copy is made as it is sent, so one that waits does for all that nobody waits for. */
void publish_mirror(struct publish_batch *batch)
{
	if (send_copy && (batch || (!next_unsent && TAILQ_EMPTY(&backlogs))))
		enqueue(NULL, false, batch);
}

static void disown_among(const struct change_list *list, const struct publish_batch *batch)
{
	struct change *change;

	TAILQ_FOREACH(change, list, link)
		if (change->batch == batch)
			change->batch = NULL;
}

void publish_disown(struct publish_batch *batch)
{
	const struct backlog *backlog;

	if (!batch->pending)
		return;
	disown_among(&changes, batch);
	TAILQ_FOREACH(backlog, &backlogs, link)
		disown_among(&backlog->changes, batch);
	batch->pending = 0;
}

void publish_start(void (*need_publisher)(void), ssize_t (*send_tree)(int socket))
{
	send_copy = send_tree;
	ask_for_publisher = need_publisher;
	ask_for_publisher();
}

void publish_attach(int socket, pid_t pid)
{
	publisher_pid = pid;
	loop_watch(&publisher_io, socket, EPOLLIN, on_answer);
	send_orders();
}

bool publish_is_publisher(pid_t pid)
{
	return publisher_pid && pid == publisher_pid;
}
