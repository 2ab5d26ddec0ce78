#include "backend/base/thread.h"

#include "backend/base/signals.h"
#include "backend/base/timespec.h"

bool thread_create(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t blocked = signals_but_faults(), old;
	bool started;

	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	started = pthread_create(thread, NULL, run, argument) == 0;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return started;
}

bool thread_join(pthread_t thread, msec_t patience)
{
	struct timespec deadline = thread_deadline(patience);

	return pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) == 0;
}

bool thread_run(void *(*run)(void *), void *argument, msec_t patience)
{
	pthread_t thread;

	if (!thread_create(&thread, run, argument))
		return false;
	if (!thread_join(thread, patience))
		pthread_detach(thread);
	return true;
}

bool thread_start(void *(*run)(void *), void *argument)
{
	return thread_run(run, argument, 0);
}

struct timespec thread_deadline(msec_t from_now)
{
	return timespec_of(clock_awake() + from_now);
}
