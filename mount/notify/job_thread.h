/*
 * Runs a job (job.h) on a thread that lasts only as long. The daemon's pool would keep threads and
 * their stacks in every idle notifier, and cannot do without them where a sandbox allows none.
 */
#pragma once

#include "backend/base/err.h"
#include "backend/base/job.h"

int job_thread_init(struct err *err);
void job_thread_start(struct job *job);
/*
 * Before fork(): lets running threads end, unless they wait for the mount. The child would inherit
 * their locks, which not every allocator releases: AddressSanitizer's does not.
 */
void job_thread_settle(void);
