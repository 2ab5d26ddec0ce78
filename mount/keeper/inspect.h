/* What only root can see of other processes. */
#pragma once

#include "mount/ipc/process.h"

#include <sys/stat.h>

/* Its directory in /proc, which the caller closes. `process` must be pinned. */
int inspect_open_dir(const struct sandbox_process *process, struct err *err);
/* Sets `started`, `mount_namespace` and `on_host`. `owner`, unless NULL, is as it runs now. */
int inspect_process(struct sandbox_process *process, struct stat *owner, struct err *err);
bool inspect_is_host(uint64_t mount_namespace);
