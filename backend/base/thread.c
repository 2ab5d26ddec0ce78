#include "backend/base/thread.h"

#include "backend/base/signals.h"

#include <pthread.h>

bool thread_run(void *(*run)(void *), void *argument, msec_t patience)
{
	struct timespec deadline = thread_deadline(patience);
	sigset_t blocked = signals_but_faults(), old;
	pthread_t thread;
	bool started;

	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	started = pthread_create(&thread, NULL, run, argument) == 0;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (started && pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) != 0)
		pthread_detach(thread);
	return started;
}

bool thread_start(void *(*run)(void *), void *argument)
{
	return thread_run(run, argument, 0);
}

struct timespec thread_deadline(msec_t from_now)
{
	msec_t at = clock_awake() + from_now;

	return (struct timespec){ at / SECOND, at % SECOND * 1000000 };
}
