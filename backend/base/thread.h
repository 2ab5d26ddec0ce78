/* Threads that live as long as the process. */
#pragma once

#include <stdbool.h>
#include <time.h>

/* With signals blocked, so they reach the loop, and SIGPIPE is just EPIPE. False if it cannot. */
bool thread_start(void *(*run)(void *), void *argument);

/* A second from now, for pthread_cond_clockwait() on CLOCK_MONOTONIC. */
struct timespec thread_flush_deadline(void);
