/*
 * Timers, without I/O: the event loop or the simulator says what time it is. Loop thread.
 * Embed a zeroed timer in its owner, and cancel it before freeing that.
 */
#pragma once

#include "backend/base/clock.h"

#include <stddef.h>

struct timer {
	void (*fire)(struct timer *timer);
	msec_t at;
	uint64_t order; /* equal times fire first come, first served */
	size_t slot;    /* 0 while idle */
};

/* The time of the event being handled. */
msec_t timer_now(void);

/* Sets or moves a timer. It never fires inside this call; NEVER cancels it. */
void timer_set(struct timer *timer, msec_t at, void (*fire)(struct timer *timer));
void timer_cancel(struct timer *timer);
bool timer_pending(const struct timer *timer);

/* For the driver. */
void timer_advance(msec_t now);
/* NEVER if no timer is set. */
msec_t timer_next(void);
/* Fires the earliest timer if it is due, and says whether it did. */
bool timer_fire_next(void);
