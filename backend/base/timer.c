#include "backend/base/timer.h"

#include "backend/base/mem.h"

static struct queue pending;
static uint64_t next_order;
static msec_t current_time;

msec_t timer_now(void)
{
	return current_time;
}

void timer_set(struct timer *timer, msec_t at, void (*fire)(struct timer *timer))
{
	if (at >= NEVER) {
		timer_cancel(timer);
		return;
	}
	timer->fire = fire;
	timer->entry.rank = at;
	timer->entry.order = next_order++;
	queue_add(&pending, &timer->entry);
}

void timer_set_by(struct timer *timer, msec_t at, void (*fire)(struct timer *timer))
{
	if (!timer_pending(timer) || at < timer_at(timer))
		timer_set(timer, at, fire);
}

void timer_cancel(struct timer *timer)
{
	if (timer_pending(timer))
		queue_remove(&pending, &timer->entry);
}

bool timer_pending(const struct timer *timer)
{
	return timer->entry.slot != 0;
}

msec_t timer_at(const struct timer *timer)
{
	return timer->entry.rank;
}

void timer_advance(msec_t now)
{
	current_time = now;
}

msec_t timer_next(void)
{
	const struct queue_entry *first = queue_first(&pending);

	return first ? first->rank : NEVER;
}

bool timer_fire_next(void)
{
	struct queue_entry *first = queue_first(&pending);
	struct timer *timer;

	if (!first || first->rank > current_time)
		return false;
	timer = container_of(first, struct timer, entry);
	timer_cancel(timer);
	timer->fire(timer);
	return true;
}
