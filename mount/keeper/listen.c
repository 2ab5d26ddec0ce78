/* Makes the sockets that root's configuration names: the sandboxes' and that of the metrics. */
#include "backend/base/file.h"
#include "backend/base/path.h"
#include "mount/ipc/file_list.h"
#include "mount/keeper/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define LONGEST_PROGRAM (64 * MIB)

/* Only a socket that nobody listens on is removed. */
static int clear_place(int dir, const char *name, const char *path, struct err *err)
{
	AUTO_CLOSE int probe = -1;
	struct stat info;

	if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	if (!S_ISSOCK(info.st_mode))
		return err_set(err, "%s exists, and is not a socket", path);
	if ((probe = path_connect(path, err)) >= 0 || errno == EAGAIN)
		return err_code(err, EADDRINUSE, "another daemon listens on %s", path);
	unlinkat(dir, name, 0);
	return 0;
}

static int listen_for_sandboxes(const char *path, int dir, const char *name, struct err *err)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >=
	    (int)sizeof(address.sun_path))
		return err_set(err, "%s is too long for a socket's path", path);
	if (clear_place(dir, name, path, err) < 0)
		return -1;
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fchmodat(dir, name, 0666, AT_SYMLINK_NOFOLLOW) < 0 || listen(fd, SOMAXCONN) < 0)
		return err_sys(err, "cannot listen on %s", path);
	return fd_take(&fd);
}

/* Numeric but for "localhost", so that root asks no DNS. */
static struct addrinfo *parse_address(const char *address)
{
	static const struct addrinfo hints = {
		.ai_flags = AI_PASSIVE | AI_NUMERICHOST | AI_NUMERICSERV,
		.ai_socktype = SOCK_STREAM,
	};
	AUTO_FREE char *copy = xstrdup(address);
	char *colon = strrchr(copy, ':');
	long port = colon ? strtol(colon + 1, NULL, 10) : 0;
	struct addrinfo *found = NULL;
	const char *host = copy;

	if (port < 1 || port > UINT16_MAX)
		return NULL;
	*colon = '\0';
	if (copy[0] == '[' && colon[-1] == ']') {
		colon[-1] = '\0';
		host++;
	}
	if (!*host || streq(host, "localhost"))
		host = *host ? "127.0.0.1" : "0.0.0.0";
	return getaddrinfo(host, colon + 1, &hints, &found) == 0 ? found : NULL;
}

static int listen_for_metrics(const char *address, struct err *err)
{
	struct addrinfo *found = parse_address(address);
	AUTO_CLOSE int fd = -1;
	int on = 1;

	if (!found)
		return err_code(err, EINVAL,
				"metrics_address \"%s\" is not an IP address and a port, such as "
				"127.0.0.1:9463",
				address);
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, 64) < 0) {
		err_sys(err, "metrics_address: cannot listen on %s", address);
		fd_close(&fd);
	}
	freeaddrinfo(found);
	return fd_take(&fd);
}

static int check_listed(const struct keeper *keeper, int use, const char *path, struct err *err)
{
	AUTO_BUF struct buf list = { 0 };

	if (file_read_whole(keeper->fds[KEPT_FILES], &list, err) < 0)
		return -1;
	if ((use != USE_METRICS && use != USE_SANDBOX_SOCKET && use != USE_FORMER_SOCKET) ||
	    !(file_list_has(&list, (enum file_use)use, path) ||
	      (use == USE_FORMER_SOCKET && file_list_has(&list, USE_SANDBOX_SOCKET, path))))
		return err_code(err, EACCES, "the configuration does not name %s", path);
	return 0;
}

/* A former socket is removed, if nobody listens on it. */
int listen_listed(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	const char *path = request->message.text, *name;
	int use = request->message.number;
	AUTO_CLOSE int dir = -1;

	if (check_listed(keeper, use, path, err) < 0)
		return -1;
	if (use == USE_METRICS)
		return requests_reply_with(request, listen_for_metrics(path, err));
	if (geteuid() != 0)
		return err_set(err, "only a daemon that runs as root can mount into sandboxes");
	if ((dir = path_open_parent(path, &name, err)) < 0)
		return err_wrap(err, "%s", path);
	if (use == USE_FORMER_SOCKET)
		return clear_place(dir, name, path, err);
	return requests_reply_with(request, listen_for_sandboxes(path, dir, name, err));
}

/* So that sandboxes run the notifier that speaks this daemon's protocol. */
int place_notifier(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	const struct stat like = { .st_mode = 0755, .st_uid = geteuid(), .st_gid = getegid() };
	const char *binary = keeper->launch.binary, *socket_path = request->message.text, *name;
	AUTO_FREE char *source = file_beside_program(binary, NOTIFIER_NAME);
	AUTO_BUF struct buf program = { 0 };
	AUTO_CLOSE int dir = -1;

	if (check_listed(keeper, USE_SANDBOX_SOCKET, socket_path, err) < 0)
		return -1;
	if (access(binary, F_OK) < 0)
		return err_sys(err, "%s", binary);
	if (file_read(source, LONGEST_PROGRAM, &program, err) < 0 ||
	    (dir = path_open_parent(socket_path, &name, err)) < 0)
		return -1;
	if (path_holds(dir, NOTIFIER_NAME, &program))
		return 0;
	return path_replace_file(dir, NOTIFIER_NAME, &program, &like, err);
}
