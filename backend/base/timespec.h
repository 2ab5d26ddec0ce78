/* A time or a duration, as the kernel takes it. */
#pragma once

#include "backend/base/clock.h"

#include <time.h>

/* Where time_t has 32 bits, what does not fit becomes the latest that does. */
static inline struct timespec timespec_of(msec_t time)
{
	msec_t latest = sizeof(time_t) < sizeof(msec_t) ? INT32_MAX : NEVER;

	return (struct timespec){ .tv_sec = (time_t)msec_min(time / SECOND, latest),
				  .tv_nsec = (long)(time % SECOND) * 1000000 };
}
