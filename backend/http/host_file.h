/* How a list is made of what will be opened on the host, through path.h. */
#pragma once

enum host_file_kind {
	HOST_FILE,
	HOST_DIRECTORY, /* it is listed, and its entries are read */
	HOST_SOCKET,
};

typedef void host_file_found(void *context, const char *path, enum host_file_kind kind);
