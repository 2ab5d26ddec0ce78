/* What a worker answers while it restores its tasks. All else waits until it has. */
#include "fs/fuse/internal.h"

/* A name that is absent or volatile is for the task to decide on. */
static bool is_settled(const struct node *parent, const char *name)
{
	const struct node *child = parent && !tree_is_loading() ? tree_child(parent, name) : NULL;

	return child && !(child->record->flags & NODE_VOLATILE);
}

bool early_can_answer(const struct fuse_in_header *request)
{
	const void *argument = request + 1;

	switch (request->opcode) {
	case FUSE_INIT:
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_GETATTR:
	case FUSE_READLINK:
	case FUSE_READ:
	case FUSE_FLUSH:
		return true;
	case FUSE_LOOKUP:
		return is_settled(tree_node(request->nodeid), argument);
	case FUSE_OPEN:
		return permit_covers(tree_node(request->nodeid));
	case FUSE_RELEASE:
	case FUSE_RELEASEDIR:
		/* Its open may be answered already, and would make the handle anew. */
		return !waiting_is_postponed(((const struct fuse_release_in *)argument)->fh);
	default:
		return false;
	}
}
