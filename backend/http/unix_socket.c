/*
 * libcurl 7.88, which is Debian 12's, calls connect() even on a socket that it was told is
 * connected, and fails. It gets a stand-in: a UDP socket, which a connect() to AF_UNSPEC leaves
 * without a peer. The real socket takes that descriptor before anything is sent.
 */
#include "backend/http/unix_socket.h"

#include "backend/base/file.h"
#include "backend/base/path.h"

#include <fcntl.h>
#include <unistd.h>

static curl_socket_t on_open(void *context, curlsocktype purpose UNUSED,
			     struct curl_sockaddr *address)
{
	struct unix_socket *own = context;
	struct err err;

	unix_socket_free(own);
	own->fd = path_connect(own->path, &err);
	own->error = own->fd < 0 ? err.code : 0;
	if (own->fd < 0 || curl.version_info(CURLVERSION_NOW)->version_num >> 8 != 0x0758)
		return fd_take(&own->fd);
	own->address = address;
	return own->stand_in = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

static int on_opened(void *context, curl_socket_t fd UNUSED, curlsocktype purpose UNUSED)
{
	struct unix_socket *own = context;

	if (own->fd >= 0)
		own->address->addr.sa_family = AF_UNSPEC;
	return CURL_SOCKOPT_ALREADY_CONNECTED;
}

void unix_socket_use(struct unix_socket *own, const char *path, CURL *easy)
{
	*own = (struct unix_socket){ .path = path, .fd = -1, .stand_in = -1 };
	curl.easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, path);
	curl.easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_open);
	curl.easy_setopt(easy, CURLOPT_OPENSOCKETDATA, own);
	curl.easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_opened);
	curl.easy_setopt(easy, CURLOPT_SOCKOPTDATA, own);
}

int unix_socket_ready(struct unix_socket *own)
{
	AUTO_CLOSE int fd = own->path ? fd_take(&own->fd) : -1;

	return fd >= 0 && dup3(fd, own->stand_in, O_CLOEXEC) < 0 ? -1 : 0;
}

void unix_socket_free(struct unix_socket *own)
{
	if (own->path)
		fd_close(&own->fd);
}
