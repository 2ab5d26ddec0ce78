/* Mounting without privilege, through fuse3's setuid helper. */
#pragma once

#include "backend/base/err.h"

/* Returns the /dev/fuse descriptor. Only the calling user can enter the mount. */
int fusermount_mount(const char *path, struct err *err);
void fusermount_unmount(const char *path);
