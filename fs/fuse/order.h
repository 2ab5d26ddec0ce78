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
