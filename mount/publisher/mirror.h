/*
 * The publisher of `run --no-mount`, which makes a real directory like the worker's tree. It
 * compares and mends, so it finishes whatever was half done: all files for its first order, after
 * a failure and for a new generation, and otherwise those that the last order did not have. No
 * order makes it follow a link, leave the directory, or let another user write in one.
 */
#pragma once

#include "backend/base/buf.h"

/* Obeys fs/fuse/order.h from `socket` in the directory `root`, until the socket closes. */
void mirror_serve(int socket, int root);
/* One such order, after `last`, which is empty unless it was carried out. Returns 0, or an errno.
 */
int mirror_apply(int root, const struct buf *tree, const struct buf *last);
