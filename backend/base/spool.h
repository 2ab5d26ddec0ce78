/*
 * Lines on their way to a file that may be slow or hung. Only a thread can write to every kind of
 * file without holding up others; it lives while there is a backlog. Nothing here allocates. Any
 * thread.
 */
#pragma once

#include "backend/base/clock.h"

#include <pthread.h>

/* Set the first three members, and initialise the lock and the condition or call spool_reset(). */
struct spool {
	/* Called by one thread at a time, with whole lines in order; after spool_wake(), perhaps
	 * none. */
	void (*deliver)(const char *lines, size_t len);
	char *room; /* pages that were never used take no memory */
	size_t size;

	pthread_mutex_t lock; /* never held across I/O */
	pthread_cond_t drained;
	size_t len;
	bool woken, has_writer;
};

/* Empties it. Also for the child of a fork. */
void spool_reset(struct spool *spool);
/* False if there is no room. Call spool_wake() next. */
bool spool_add(struct spool *spool, const char *line, size_t len);
/*
 * Has `deliver` called, and gives a thread that it starts `patience` to end. If there can be no
 * thread it returns false, and the lines wait for the next call.
 */
bool spool_wake(struct spool *spool, msec_t patience);
/* Does the thread's work on this one. */
void spool_drain(struct spool *spool);
/* Whether all was delivered within a second. */
bool spool_flush(struct spool *spool);
