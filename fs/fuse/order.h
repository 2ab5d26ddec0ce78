/* What the worker asks of the publisher, a process that renames and removes on the mount. */
#pragma once

#include <limits.h>
#include <stdint.h>

/* In the root, for the publisher alone. It holds each staged node under its number. */
#define PUBLISH_STAGING ".leasefs-staging"

/* One message to the publisher, which answers each with an int: 0 or an errno. */
struct publish_order {
	uint64_t staged;   /* the node to rename to `path`, or 0 to remove `path` */
	uint8_t directory; /* what is to be removed is one */
	uint8_t parks;     /* the rename goes the other way */
	char path[PATH_MAX];
};

#define META_DIRECTORY ".leasefs"

/*
 * Where there is no mount, each message brings a file instead: the entry of the root, which the
 * real directory is to be made like. After an entry come its name and its `size` bytes, unaligned.
 * Those of a directory are the entries within it, in the order in which they are to appear.
 */
struct mirror_entry {
	uint32_t mode, uid, gid;
	uint32_t name_size; /* with the NUL */
	uint64_t size;
};
