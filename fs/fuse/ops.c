/* The operations that only read the tree. */
#include "fs/fuse/internal.h"

#include "backend/base/timespec.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Changes go through the kernel, so what it caches never goes stale. */
#define CACHE_SECONDS (30 * 86400.0)
#define BLOCK_SIZE 4096
/* Blocks, and files, that statfs calls free beyond as many as are used. */
#define SPARE (256 * 1024UL)

static struct stat attributes_of(const struct node *node)
{
	const struct node_record *record = node->record;
	struct timespec time = timespec_of(record->mtime);

	/* One link on a directory tells find(1) that subdirectories are not counted. */
	return (struct stat){
		.st_ino = record->id,
		.st_mode = record->mode,
		.st_nlink = record->place != NODE_DETACHED,
		.st_uid = record->uid,
		.st_gid = record->gid,
		.st_size = (off_t)tree_size(node),
		.st_blksize = BLOCK_SIZE,
		.st_blocks = (blkcnt_t)((tree_size(node) + BLOCK_SIZE - 1) / BLOCK_SIZE * 8),
		.st_atim = time,
		.st_mtim = time,
		.st_ctim = time,
	};
}

static struct stat staging_attributes(void)
{
	return (struct stat){ .st_ino = STAGING_ID,
			      .st_mode = S_IFDIR | 0700,
			      .st_nlink = 1,
			      .st_uid = tree_private_directory().uid,
			      .st_gid = tree_private_directory().gid };
}

static void op_init(void *context UNUSED, struct fuse_conn_info *connection)
{
	connection->max_write = SESSION_MAX_WRITE;
	/* Not splice, which would bypass the arena, nor the GETATTR before each read of AUTO_INVAL.
	 */
	connection->want = connection->capable &
			   (FUSE_CAP_ASYNC_READ | FUSE_CAP_PARALLEL_DIROPS |
			    FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_IOCTL_DIR);
}

static void reply_entry(fuse_req_t req, const struct stat *attributes, bool cacheable)
{
	struct fuse_entry_param entry = {
		.ino = attributes->st_ino,
		.attr = *attributes,
		.attr_timeout = CACHE_SECONDS,
		.entry_timeout = cacheable ? CACHE_SECONDS : 0,
	};

	fuse_reply_entry(req, &entry);
}

static struct node *find_placeholder(const struct node *parent, const char *name)
{
	AUTO_FREE char *exact = xasprintf(PLACEHOLDER_PREFIX "%s", name);
	struct node *placeholder = tree_child(parent, exact);

	return placeholder ? placeholder : tree_child(parent, PLACEHOLDER_PREFIX);
}

static struct node *find_child(fuse_ino_t parent_id, const char *name, bool for_publisher)
{
	struct node *parent = tree_node(parent_id), *child;

	if (parent_id == STAGING_ID) {
		child = for_publisher ? tree_node(strtoull(name, NULL, 10)) : NULL;
		return child && child->record->place == NODE_STAGED ? child : NULL;
	}
	if (!parent)
		return NULL;
	if (!for_publisher)
		taskdir_before_lookup(parent, name);
	child = tree_child(parent, name);
	return child || for_publisher ? child : find_placeholder(parent, name);
}

/* Absence is never cached, so a name can be added without telling the kernel. */
static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	bool for_publisher = publish_is_publisher(fuse_req_ctx(req)->pid);
	struct node *child = find_child(parent, name, for_publisher);
	struct stat attributes;

	if (for_publisher && parent == TREE_ROOT && streq(name, PUBLISH_STAGING)) {
		attributes = staging_attributes();
		reply_entry(req, &attributes, true);
	} else if (child) {
		child->record->flags |= NODE_SEEN;
		attributes = attributes_of(child);
		reply_entry(req, &attributes, !(child->record->flags & NODE_VOLATILE));
	} else {
		fuse_reply_err(req, strlen(name) > NAME_MAX ? ENAMETOOLONG : ENOENT);
	}
}

static void op_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file UNUSED)
{
	const struct node *node = tree_node(id);
	struct stat attributes = node ? attributes_of(node) : staging_attributes();

	if (node || id == STAGING_ID)
		fuse_reply_attr(req, &attributes, CACHE_SECONDS);
	else
		reply_stale(req);
}

static void op_readlink(fuse_req_t req, fuse_ino_t id)
{
	const struct node *node = tree_node(id);

	if (node && S_ISLNK(node->record->mode))
		fuse_reply_readlink(req, tree_bytes(node));
	else
		fuse_reply_err(req, ESTALE);
}

static void op_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
		    struct fuse_file_info *file UNUSED)
{
	const struct node *node = tree_node(id);
	size_t start, rest;

	if (!node) {
		fuse_reply_err(req, ESTALE);
		return;
	}
	start = (uint64_t)offset < tree_size(node) ? (size_t)offset : tree_size(node);
	rest = tree_size(node) - start;
	fuse_reply_buf(req, tree_bytes(node) + start, size < rest ? size : rest);
}

struct listing {
	fuse_req_t req;
	char *bytes;
	size_t used, room;
	off_t after;
};

/* Returns false once the reply is full. */
static bool list_entry(struct listing *listing, const char *name, const struct node *node,
		       off_t position)
{
	struct stat attributes = { .st_ino = node->record->id, .st_mode = node->record->mode };
	size_t left = listing->room - listing->used, needed;

	if (position <= listing->after)
		return true;
	needed = fuse_add_direntry(listing->req, listing->bytes + listing->used, left, name,
				   &attributes, position);
	if (needed <= left)
		listing->used += needed;
	return needed <= left;
}

static void op_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
		       struct fuse_file_info *file UNUSED)
{
	AUTO_FREE char *bytes = xcalloc(size, 1);
	struct listing listing = { .req = req, .bytes = bytes, .room = size, .after = offset };
	const struct node *directory = tree_node(id), *child;

	if (!directory) {
		fuse_reply_err(req, ESTALE);
		return;
	}
	list_entry(&listing, ".", directory, 1);
	list_entry(&listing, "..", directory->parent ? directory->parent : directory, 2);
	TAILQ_FOREACH(child, &directory->listing, link)
		if (!(child->record->flags & NODE_UNLISTED) &&
		    !list_entry(&listing, child->record->name, child,
				(off_t)child->record->position + 2))
			break;
	fuse_reply_buf(req, bytes, listing.used);
}

/* df(1) hides a filesystem without blocks, and monitors raise an alarm over a full one. */
static void op_statfs(fuse_req_t req, fuse_ino_t id UNUSED)
{
	size_t blocks = tree_node(TREE_ROOT)->weight / BLOCK_SIZE + 1, files = tree_node_count();
	struct statvfs totals = {
		.f_bsize = BLOCK_SIZE,
		.f_frsize = BLOCK_SIZE,
		.f_blocks = 2 * blocks + SPARE,
		.f_bfree = blocks + SPARE,
		.f_bavail = blocks + SPARE,
		.f_files = 2 * files + SPARE,
		.f_ffree = files + SPARE,
		.f_namemax = NAME_MAX,
	};

	fuse_reply_statfs(req, &totals);
}

/* FLUSH is left out: after one ENOSYS the kernel stops asking, which halves the cost of a read. */
void ops_fill(struct fuse_lowlevel_ops *ops)
{
	*ops = (struct fuse_lowlevel_ops){
		.init = op_init,
		.lookup = op_lookup,
		.getattr = op_getattr,
		.readlink = op_readlink,
		.open = op_open,
		.read = op_read,
		.release = op_release,
		.opendir = op_opendir,
		.readdir = op_readdir,
		.releasedir = op_release,
		.ioctl = op_ioctl,
		.statfs = op_statfs,
		.getxattr = op_getxattr,
		.listxattr = op_listxattr,
	};
	ops_add_changes(ops);
}
