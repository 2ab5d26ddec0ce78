/*
 * Nomad's docker driver starts to collect a container's log once the start has returned, and stops
 * as soon as the container has ended. So one whose start lasts until it fails can lose its cause.
 */
#pragma once

#include <stdint.h>

/* How much Nomad has kept of this task's standard error; -1 if it keeps none. */
int64_t nomad_log_size(void);
/* Returns once that is no longer `size`, or after 2 s. */
void nomad_log_await(int64_t size);
