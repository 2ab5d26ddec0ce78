/* Checks the worker's order to mount. The caller is whoever the kernel says made the connection. */
#include "backend/base/file.h"
#include "backend/base/well_known.h"
#include "mount/ipc/file_list.h"
#include "mount/keeper/bind.h"
#include "mount/keeper/inspect.h"
#include "mount/keeper/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Whether `path` ends within `size`, and stays beneath where it starts. */
static bool is_beneath(const char *path, size_t size)
{
	AUTO_FREE char *framed = memchr(path, '\0', size) ? xasprintf("/%s/", path) : NULL;

	return framed && !strstr(framed, "/../") && !strstr(framed, "/./") && !strstr(framed, "//");
}

/* Only memory has seals, so the read does not block. */
static bool read_order(int fd, struct bind_order *order)
{
	if (fcntl(fd, F_GET_SEALS) < 0 || pread(fd, order, sizeof(*order), 0) < 0 ||
	    order->link_count > PROTOCOL_LINKS ||
	    !memchr(order->links_lead_to, '\0', sizeof(order->links_lead_to)))
		return false;
	for (size_t i = 0; i < order->link_count; i++)
		if (!is_beneath(order->links[i].name, sizeof(order->links[i].name)))
			return false;
	return !order->task[0] ||
	       (is_beneath(order->task, sizeof(order->task)) && !strchr(order->task, '/'));
}

/* An accepted connection has the name of the socket that it came to, which only root can bind. */
static bool came_to_sandbox_socket(const struct keeper *keeper, int connection)
{
	struct sockaddr_un address = { 0 };
	socklen_t len = sizeof(address) - 1, size = sizeof(int);
	AUTO_BUF struct buf list = { 0 };
	struct err ignored;
	int listens = 1;

	return getsockopt(connection, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 &&
	       !listens && getsockname(connection, (struct sockaddr *)&address, &len) == 0 &&
	       address.sun_family == AF_UNIX &&
	       file_read_whole(keeper->fds[KEPT_FILES], &list, &ignored) == 0 &&
	       (file_list_has(&list, USE_SANDBOX_SOCKET, address.sun_path) ||
		file_list_has(&list, USE_FORMER_SOCKET, address.sun_path));
}

int bind_for_caller(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	AUTO_FREE struct bind_order *order = NEW(struct bind_order);
	AUTO_FREE char *source = NULL;
	struct sandbox_process caller;

	if (!read_order(request->fds.at[2], order))
		return err_code(err, EPERM, "the order to mount is malformed");
	if (!came_to_sandbox_socket(keeper, request->fds.at[1]))
		return err_code(err, EPERM, "the connection did not come to sandbox_socket");
	if (sandbox_process_pin_peer(request->fds.at[1], &caller, err) < 0 ||
	    inspect_process(&caller, NULL, err) < 0)
		return -1;
	if (caller.started != order->started)
		return err_code(err, ESRCH, "there is no process %d", caller.pid);
	if (order->task[0])
		source = xasprintf("%s/" SANDBOXES "/%s", keeper->launch.mountpoint, order->task);
	return bind_mount(&(struct bind_wanted){ .process = &caller,
						 .source = source,
						 .descriptor = order->descriptor,
						 .executable = order->executable,
						 .links = order->links,
						 .link_count = order->link_count,
						 .links_lead_to = order->links_lead_to },
			  err);
}
