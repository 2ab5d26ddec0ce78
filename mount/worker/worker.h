/* The worker: it serves the mount and the sockets, and talks to the providers. */
#pragma once

#include "mount/ipc/launch.h"

/* The little that it does before the keeper confines it. */
int worker_prepare(const struct worker_start *start, struct err *err);
/* The rest of its life. */
_Noreturn void worker_main(struct worker_start *start);
