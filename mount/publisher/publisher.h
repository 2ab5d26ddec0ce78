/*
 * The publisher never sees a secret, and has no /dev/fuse. It overrides the permissions of files,
 * so it trusts neither the worker's orders nor the worker's filesystem to stay within the mount.
 */
#pragma once

/* Obeys fs/fuse/order.h from `socket` on the writable mount `root`, until the socket closes. */
void publisher_serve(int socket, int root);
