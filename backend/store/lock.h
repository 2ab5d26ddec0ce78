/*
 * The reader-writer lock of a state directory: flock(2) on its keyring directory, which needs no
 * space on the disk and ends with its process. Blocking; any thread.
 */
#pragma once

#include "backend/base/err.h"

/* Returns a descriptor. Fails with ENOENT if `root` is absent, and ETIMEDOUT after 20 s. */
int lock_take(const char *root, bool exclusive, struct err *err);
/* The same for any one directory, alone. Take it after the state directory's lock. */
int lock_take_dir(const char *dir, struct err *err);
/* Does nothing if `*lock` is negative. */
void lock_release(int *lock);
