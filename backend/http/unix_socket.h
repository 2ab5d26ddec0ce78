/* Gives libcurl a unix socket that path_connect() has connected. For transfer.c alone. */
#pragma once

#include "backend/http/libcurl.h"

struct unix_socket {
	const char *path;
	int error; /* why it could not be connected, as an errno; or 0 */

	int fd, stand_in; /* -1 unless one stands in for the other */
	struct curl_sockaddr *address;
};

/* `own` and `path` must outlast `easy`. */
void unix_socket_use(struct unix_socket *own, const char *path, CURL *easy);
/* Call it once libcurl has connected, and send nothing if it fails. These take a zeroed one too. */
int unix_socket_ready(struct unix_socket *own);
void unix_socket_free(struct unix_socket *own);
