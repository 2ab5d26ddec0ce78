/* Which files each of the keeper's children may open, besides what its uid lets it. */
#pragma once

#include "backend/base/err.h"

/* Each returns a set of rules, which the caller closes; -1 if the kernel lacks Landlock. */
int landlock_for_worker(const char *state_dir, struct err *err);
int landlock_for_publisher(int root, bool writes, struct err *err);
int landlock_for_renderer(struct err *err);

/* With no_new_privs. For -1 it fails, and leaves `err` as it is. */
int landlock_enforce(int rules, struct err *err);
