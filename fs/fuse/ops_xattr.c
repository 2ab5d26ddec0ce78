/* user.leasefs.*: a file's state, or on any other node its task's. */
#include "fs/fuse/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define PREFIX "user.leasefs."

enum attribute { STATE, GENERATION, EXPIRES, ERROR, ATTRIBUTES };

static const char *const names[ATTRIBUTES] = { "state", "generation", "expires", "error" };

static struct block_view subject_of(const struct taskdir *dir, const struct node *node)
{
	struct block_view block = taskdir_block(dir, node);

	if (!block.spec)
		block.state = task_state(dir->task);
	return block;
}

/* Appends nothing where the attribute does not apply. */
static void write_value(const struct node *node, enum attribute attribute, struct buf *out)
{
	const struct taskdir *dir = tree_owner(node);
	struct block_view block;
	char time[CLOCK_TEXT_SIZE];

	if (!dir || S_ISLNK(node->record->mode))
		return;
	block = subject_of(dir, node);
	if (attribute == STATE)
		buf_add_str(out, secret_state_name(block.state));
	if (attribute == GENERATION)
		buf_printf(out, "%" PRIu64, taskdir_generation(dir, node));
	if (attribute == EXPIRES && block.end < NEVER)
		buf_add_str(out, clock_format_wall(clock_to_wall(block.end), time));
	if (attribute == ERROR && block.error)
		buf_add_str(out, block.error);
}

static void reply_sized(fuse_req_t req, const struct buf *value, size_t size)
{
	if (size == 0)
		fuse_reply_xattr(req, value->len);
	else if (size < value->len)
		fuse_reply_err(req, ERANGE);
	else
		fuse_reply_buf(req, buf_str(value), value->len);
}

void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size)
{
	AUTO_BUF struct buf value = { 0 };

	for (enum attribute attribute = 0; attribute < ATTRIBUTES; attribute++)
		if (streq(str_after(name, PREFIX), names[attribute]))
			write_value(tree_node(id), attribute, &value);
	if (value.len)
		reply_sized(req, &value, size);
	else
		fuse_reply_err(req, ENODATA);
}

void op_listxattr(fuse_req_t req, fuse_ino_t id, size_t size)
{
	AUTO_BUF struct buf list = { 0 };

	for (enum attribute attribute = 0; attribute < ATTRIBUTES; attribute++) {
		AUTO_BUF struct buf value = { 0 };

		write_value(tree_node(id), attribute, &value);
		if (value.len)
			buf_printf(&list, PREFIX "%s%c", names[attribute], '\0');
	}
	reply_sized(req, &list, size);
}
