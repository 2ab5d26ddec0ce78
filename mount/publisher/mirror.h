/*
 * The publisher of `run --no-mount`, which makes a real directory like the worker's tree. It keeps
 * nothing between orders: it compares and mends, so it finishes whatever was half done. No order
 * makes it follow a link, leave the directory, or let another user write in one.
 */
#pragma once

#include "backend/base/buf.h"

/* Obeys fs/fuse/order.h from `socket` in the directory `root`, until the socket closes. */
void mirror_serve(int socket, int root);
/* One such order. Returns 0, or an errno. */
int mirror_apply(int root, const struct buf *tree);
