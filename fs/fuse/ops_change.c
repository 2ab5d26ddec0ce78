/*
 * Changes. Anyone can make a mount namespace and remount writable there, so the read-only mount is
 * not relied on: only the publisher may rename or remove, and only what the worker asked it to.
 */
#include "fs/fuse/internal.h"

#include <errno.h>

static void park(fuse_req_t req, fuse_ino_t from, const char *name, const char *number)
{
	struct node *node = tree_node(strtoull(number, NULL, 10));
	bool as_ordered = node && node->record->flags & NODE_PARKS &&
			  node->record->parent == from && streq(node->record->name, name);

	if (as_ordered && node->record->place == NODE_LINKED &&
	    publish_is_publisher(fuse_req_ctx(req)->pid)) {
		node->parent->record->mtime = clock_wall();
		tree_park(node);
	}
	fuse_reply_err(req, as_ordered && node->record->place == NODE_STAGED ? 0 : EROFS);
}

/* A change that a dead worker made but did not confirm must succeed, whoever now asks. */
static void op_rename(fuse_req_t req, fuse_ino_t from, const char *number, fuse_ino_t to,
		      const char *name, unsigned flags)
{
	struct node *node = from == STAGING_ID ? tree_node(strtoull(number, NULL, 10)) : NULL;
	bool as_ordered =
		node && !flags && node->record->parent == to && streq(node->record->name, name);

	if (to == STAGING_ID && !flags) {
		park(req, from, number, name);
		return;
	}
	if (as_ordered && node->record->place == NODE_STAGED &&
	    publish_is_publisher(fuse_req_ctx(req)->pid)) {
		node->parent->record->mtime = clock_wall();
		tree_link(node);
	}
	fuse_reply_err(req, as_ordered && node->record->place == NODE_LINKED ? 0 : EROFS);
}

static void op_remove(fuse_req_t req, fuse_ino_t parent_id, const char *name)
{
	struct node *parent = tree_node(parent_id);
	struct node *node = parent ? tree_child(parent, name) : NULL;

	if (!node || !(node->record->flags & NODE_DOOMED) ||
	    !publish_is_publisher(fuse_req_ctx(req)->pid)) {
		fuse_reply_err(req, !node && kernel_is_resuming() ? 0 : EROFS);
		return;
	}
	if (!(node->record->flags & NODE_UNLISTED))
		parent->record->mtime = clock_wall();
	tree_detach(node);
	fuse_reply_err(req, 0);
}

static void refuse_setattr(fuse_req_t req, fuse_ino_t id UNUSED, struct stat *attributes UNUSED,
			   int which UNUSED, struct fuse_file_info *file UNUSED)
{
	fuse_reply_err(req, EROFS);
}

static void refuse_mknod(fuse_req_t req, fuse_ino_t parent UNUSED, const char *name UNUSED,
			 mode_t mode UNUSED, dev_t device UNUSED)
{
	fuse_reply_err(req, EROFS);
}

static void refuse_mkdir(fuse_req_t req, fuse_ino_t parent UNUSED, const char *name UNUSED,
			 mode_t mode UNUSED)
{
	fuse_reply_err(req, EROFS);
}

static void refuse_symlink(fuse_req_t req, const char *target UNUSED, fuse_ino_t parent UNUSED,
			   const char *name UNUSED)
{
	fuse_reply_err(req, EROFS);
}

static void refuse_link(fuse_req_t req, fuse_ino_t id UNUSED, fuse_ino_t parent UNUSED,
			const char *name UNUSED)
{
	fuse_reply_err(req, EROFS);
}

static void refuse_setxattr(fuse_req_t req, fuse_ino_t id UNUSED, const char *name UNUSED,
			    const char *value UNUSED, size_t size UNUSED, int flags UNUSED)
{
	fuse_reply_err(req, EROFS);
}

static void refuse_removexattr(fuse_req_t req, fuse_ino_t id UNUSED, const char *name UNUSED)
{
	fuse_reply_err(req, EROFS);
}

void ops_add_changes(struct fuse_lowlevel_ops *ops)
{
	ops->rename = op_rename;
	ops->unlink = ops->rmdir = op_remove;
	ops->setattr = refuse_setattr;
	ops->mknod = refuse_mknod;
	ops->mkdir = refuse_mkdir;
	ops->symlink = refuse_symlink;
	ops->link = refuse_link;
	ops->setxattr = refuse_setxattr;
	ops->removexattr = refuse_removexattr;
}
