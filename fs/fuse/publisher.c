/* The publisher's side of publish.h. It never sees a secret, and holds no /dev/fuse. */
#include "fs/fuse/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int obey(const struct publish_order *order, int root)
{
	char staged[sizeof(PUBLISH_STAGING) + 24];
	struct stat info;

	if (!order->path[0])
		return 0;
	/* The worker lets a directory go with all that is in it. */
	if (!order->staged)
		return unlinkat(root, order->path, order->directory ? AT_REMOVEDIR : 0);
	snprintf(staged, sizeof(staged), PUBLISH_STAGING "/%" PRIu64, order->staged);
	if (!order->parks)
		return renameat(root, staged, root, order->path);
	/* The kernel may have it where it was last parked, and cannot mend that within a rename. */
	fstatat(root, order->path, &info, AT_SYMLINK_NOFOLLOW);
	return renameat(root, order->path, root, staged);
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
