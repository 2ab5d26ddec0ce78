/*
 * What stands in for the kernel under `run --no-mount`. The publisher makes a real directory like
 * the tree, whose root is the one task, and the notifier calls on a socket. Loop thread.
 */
#pragma once

#include "backend/base/buf.h"

/* Answers each report_call (fs/task/report.h) on `socket`. The tree and its task must be loaded. */
void mirror_start(int socket);
/* Appends all that can be opened now, as a mirror_entry (order.h). */
void mirror_describe(struct buf *out);
