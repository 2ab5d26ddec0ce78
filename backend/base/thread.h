/* Threads have their signals blocked, so those reach the loop, and SIGPIPE is just EPIPE. */
#pragma once

#include "backend/base/clock.h"

#include <pthread.h>
#include <time.h>

/* False if it cannot. */
bool thread_create(pthread_t *thread, void *(*run)(void *), void *argument);
/* False if it has not ended within `patience`. */
bool thread_join(pthread_t thread, msec_t patience);

/* Creates one that nobody joins. */
bool thread_start(void *(*run)(void *), void *argument);
/* The same, and gives it `patience` to end. */
bool thread_run(void *(*run)(void *), void *argument, msec_t patience);

/* For pthread_cond_clockwait() on CLOCK_MONOTONIC. */
struct timespec thread_deadline(msec_t from_now);
