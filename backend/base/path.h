/* Writing to a path of which other users may control a part. These block. */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#include <sys/stat.h>

/*
 * Opens the directory that holds the absolute `path`, with O_PATH, making what is missing of it
 * with 0755. `*name` is the rest of `path`. For root it follows no link that another user could
 * have made or moved.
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
