/* The kernel's settings. */
#pragma once

#include "backend/base/clock.h"

/* A file of /proc or /sys that holds a number, or Y or N. One that cannot be read is 0. */
long sysctl_read(const char *path);

/*
 * How long a FUSE request can safely wait, or NEVER: at its timeout the kernel ends the whole
 * mount. Sets `*setting` to the name, beneath fs.fuse, of the one that decides.
 */
msec_t sysctl_longest_fuse_wait(const char **setting);
