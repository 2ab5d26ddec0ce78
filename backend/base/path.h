/*
 * The one opener for paths of which another user may control a part. These block. Any thread.
 *
 * A stranger is anybody but root and this process's user. The opener refuses, with code EPERM:
 * - a link, symbolic or hard, that a stranger could have made, unless it leads to what is theirs;
 * - a link or a directory that a stranger could have renamed, if a file is read through it that
 *   they cannot read themselves; and such a link, if anything is written through it;
 * - a stranger's FIFO, unless O_NONBLOCK is given;
 * - with O_CREAT, a file that a stranger has put into a sticky directory such as /tmp.
 * A plain file that lies in a stranger's directory is opened, whoever owns it.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#include <sys/stat.h>

/* In a user namespace, the id under which the host's root shows is no stranger either. */
bool path_is_stranger(uid_t uid);
/* Fails, with code EPERM, if a stranger serves the connected `socket`. */
int path_check_peer(int socket, struct err *err);

/* As open(2) with O_CLOEXEC and O_NOCTTY, but not for O_TRUNC. Errors start with `path`. */
int path_open(const char *path, int flags, mode_t mode, struct err *err);
/* As file_read(). */
int path_read(const char *path, size_t limit, struct buf *out, struct err *err);
/* A stream socket that does not block, connected to `path`. On failure errno is set too. */
int path_connect(const char *path, struct err *err);

/* In place of the flags of an open. */
#define PATH_CONNECT (-1)
/* From now on those three call `open_elsewhere`, except for O_PATH. Before there is a thread. */
void path_delegate(int (*open_elsewhere)(const char *path, int flags, struct err *err));

/* Makes `path` with `mode`, and any missing parents with 0755, whatever the umask. */
int path_make_dirs(const char *path, mode_t mode, struct err *err);
/*
 * Opens the directory that holds the absolute `path`, with O_PATH, making what is missing of it
 * with 0755. `*name` is the rest of `path`.
 */
int path_open_parent(const char *path, const char **name, struct err *err);

/* These put the new thing in place by a rename, so that `name` in `dir` is never missing or cut. */

/* It gets the permission bits of `like`, and its owners where this process may give them. */
int path_replace_file(int dir, const char *name, const struct buf *data, const struct stat *like,
		      struct err *err);
int path_replace_link(int dir, const char *name, const char *target, struct err *err);

/* Whether `name` in `dir` is a regular file that holds just `data`. It follows no link. */
bool path_holds(int dir, const char *name, const struct buf *data);
/* Whether it is a link to `target`. */
bool path_links_to(int dir, const char *name, const char *target);
