/*
 * Restarts by Nomad. The host's token could restart any task in the cluster, so it is used only
 * for a proven sandbox, and only once Nomad says that its task runs on this node. Loop thread.
 */
#pragma once

#include "fs/task/task.h"

/* As in `struct task_cluster`. */
void restarts_ask(const struct task *task);
