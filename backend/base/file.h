/* Blocking file helpers. In the worker, call them from a job. */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#include <sys/types.h>

#define AUTO_CLOSE CLEANUP(fd_close)

/* Closes `*fd` unless it is negative, and sets it to -1. Keeps errno. */
void fd_close(int *fd);
/* Returns `*fd` and sets it to -1. */
int fd_take(int *fd);

/* Append all of a file to `out`. More than `limit` bytes is an error with code EFBIG. */
int file_read(const char *path, size_t limit, struct buf *out, struct err *err);
int file_read_at(int dir, const char *path, size_t limit, struct buf *out, struct err *err);
/* `name` is for the error. */
int file_read_fd(int fd, const char *name, size_t limit, struct buf *out, struct err *err);

/* A file that has no name and is on no disk. Returns its descriptor. */
int file_in_memory(const void *data, size_t len, struct err *err);
/* Appends all of a regular file, whatever its offset, which others may share. */
int file_read_whole(int fd, struct buf *out, struct err *err);

/* Opens a directory with O_PATH, under openat2()'s RESOLVE_ flags. Sets errno. */
int file_resolve_dir(int dir, const char *path, unsigned resolve);

/* Whether all that is left to read from `fd` is `data`. */
bool file_holds(int fd, const struct buf *data);

/* Returns 0, or -1 with errno. */
int file_write_all(int fd, const void *data, size_t len);

/* `path` as seen from the working directory, without resolving links. The caller frees it. */
char *file_absolute(const char *path);
/* `name` beside the file that `program` leads to, or else beside `program`. The caller frees it. */
char *file_beside_program(const char *program, const char *name);
/* Closes every descriptor above standard error but those in `keep`, where -1 is ignored. */
void close_all_but(const int *keep, size_t count);

/* For reading, and never through a link in its last name. -1 sets errno. */
int file_open_dir(int parent, const char *name);
