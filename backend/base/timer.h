/*
 * Timers, without I/O: the event loop or the simulator says what time it is. Loop thread.
 * Embed a zeroed timer in its owner, and cancel it before freeing that.
 */
#pragma once

#include "backend/base/queue.h"

struct timer {
	void (*fire)(struct timer *timer);
	struct queue_entry entry; /* ranked by its time */
};

/* The time of the event being handled. */
msec_t timer_now(void);

/* Sets or moves a timer. It never fires inside this call; NEVER cancels it. */
void timer_set(struct timer *timer, msec_t at, void (*fire)(struct timer *timer));
/* The same, unless it is set to fire by then already. */
void timer_set_by(struct timer *timer, msec_t at, void (*fire)(struct timer *timer));
void timer_cancel(struct timer *timer);
bool timer_pending(const struct timer *timer);
/* The time that it was last set to, even if it is no longer pending. */
msec_t timer_at(const struct timer *timer);

/* For the driver. */
void timer_advance(msec_t now);
/* NEVER if no timer is set. */
msec_t timer_next(void);
/* Fires the earliest timer if it is due, and says whether it did. */
bool timer_fire_next(void);
