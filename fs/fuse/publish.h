/*
 * Makes changes to the tree visible. Where the kernel may have cached a name or somebody may be
 * watching, the change goes through the publisher, a process that renames and removes on the mount:
 * only that gives watchers their events, and the loop cannot wait on its own mount. Where there is
 * no mount, changes are made at once, and the publisher copies the tree (mirror.h). Loop thread.
 */
#pragma once

#include "fs/fuse/order.h"
#include "fs/fuse/tree.h"

/* Changes that somebody waits for. Zero it, and set `done`. */
struct publish_batch {
	/* Never called from inside the functions below: look at `pending` after them. */
	void (*done)(struct publish_batch *batch);
	size_t pending;
	bool failed;
	int error;        /* the last errno, if the publisher met one */
	uint64_t culprit; /* the node that it was about, or 0 */
};

/* A task's changes happen in the order of these calls, and tasks take turns. `batch` may be NULL.
 */
void publish_link(struct node *staged, struct publish_batch *batch);
void publish_remove(struct node *node, struct publish_batch *batch);
/* Has the real files brought in line with the tree. On a mount it does nothing. */
void publish_mirror(struct publish_batch *batch);
/* Its changes go on, unreported. */
void publish_disown(struct publish_batch *batch);

/*
 * `need_publisher` is called now, and whenever the publisher dies; publish_attach() answers it.
 * `send_tree` sends mirror_describe() to the publisher, and is NULL on a mount.
 */
void publish_start(void (*need_publisher)(void), ssize_t (*send_tree)(int socket));
void publish_attach(int socket, pid_t pid);
bool publish_is_publisher(pid_t pid);
