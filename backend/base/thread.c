#include "backend/base/thread.h"

#include <pthread.h>
#include <signal.h>

bool thread_start(void *(*run)(void *), void *argument)
{
	sigset_t blocked, old;
	pthread_t thread;
	bool started;

	/* A fault stays deliverable, so that a sanitizer or a debugger can report it. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	started = pthread_create(&thread, NULL, run, argument) == 0;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (started)
		pthread_detach(thread);
	return started;
}

struct timespec thread_flush_deadline(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec++;
	return deadline;
}
