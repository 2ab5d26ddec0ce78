#include "mount/publisher/publisher.h"

#include "backend/base/file.h"
#include "fs/fuse/order.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define WITHIN_MOUNT (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV)

static int obey(struct publish_order *order, int root)
{
	char *slash = strrchr(order->path, '/'), number[24];
	const char *name = slash ? slash + 1 : order->path;
	AUTO_CLOSE int parent = -1, staging = -1;
	struct stat info;

	if (!order->path[0])
		return 0;
	if (slash)
		*slash = '\0';
	if ((parent = file_resolve_dir(root, slash ? order->path : ".", WITHIN_MOUNT)) < 0)
		return -1;
	/* The worker lets a directory go with all that is in it. */
	if (!order->staged)
		return unlinkat(parent, name, order->directory ? AT_REMOVEDIR : 0);
	if ((staging = file_resolve_dir(root, PUBLISH_STAGING, WITHIN_MOUNT)) < 0)
		return -1;
	snprintf(number, sizeof(number), "%" PRIu64, order->staged);
	if (!order->parks)
		return renameat(staging, number, parent, name);
	/* The kernel may have it where it was last parked, and cannot mend that within a rename. */
	fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW);
	return renameat(parent, name, staging, number);
}

void publisher_serve(int socket, int root)
{
	for (;;) {
		struct publish_order order = { 0 };
		ssize_t got = recv(socket, &order, sizeof(order) - 1, 0);
		int error;

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			return;
		error = obey(&order, root) < 0 ? errno : 0;
		if (send(socket, &error, sizeof(error), MSG_NOSIGNAL) < 0)
			return;
	}
}
