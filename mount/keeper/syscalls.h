/* Which system calls each of the keeper's children may make. Any other fails with ENOSYS. */
#pragma once

#include "backend/base/err.h"

enum filter { FILTER_WORKER = 1, FILTER_PUBLISHER = 2, FILTER_RENDERER = 4, FILTER_MIRROR = 8 };

/* With no_new_privs. */
int syscalls_restrict(enum filter filter, struct err *err);
