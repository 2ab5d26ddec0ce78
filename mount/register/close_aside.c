/*
 * A socket does not linger when its last holder exits. So a thread takes a table of descriptors of
 * its own, waits until the loop has closed its copies, and exits.
 */
#include "mount/register/close_aside.h"

#include "backend/base/file.h"
#include "backend/base/thread.h"
#include "backend/base/timer.h"

#include <unistd.h>

/* One thread closes this many descriptors, or those of this long. */
#define MOST_AT_ONCE 128
#define DELAY_MS SECOND

static int fds[MOST_AT_ONCE];
static size_t count;
static struct timer timer;
static pthread_barrier_t meeting;

static void *hold_until_closed(void *unused UNUSED)
{
	if (close_range(~0U - 1, ~0U - 1, CLOSE_RANGE_UNSHARE) == 0)
		close_all_but(fds, count);
	pthread_barrier_wait(&meeting);
	pthread_barrier_wait(&meeting);
	return NULL;
}

static void close_all(struct timer *fired)
{
	bool has_holder;

	timer_cancel(fired);
	pthread_barrier_init(&meeting, NULL, 2);
	if ((has_holder = thread_start(hold_until_closed, NULL)))
		pthread_barrier_wait(&meeting);
	while (count)
		close(fds[--count]);
	if (has_holder)
		pthread_barrier_wait(&meeting);
	pthread_barrier_destroy(&meeting);
}

void close_aside(int fd)
{
	fds[count++] = fd;
	if (count == MOST_AT_ONCE)
		close_all(&timer);
	else if (!timer_pending(&timer))
		timer_set(&timer, timer_now() + DELAY_MS, close_all);
}
