#include "backend/base/timer.h"

#include "backend/base/mem.h"

static struct timer **heap; /* from index 1 */
static size_t count, capacity;
static uint64_t next_order;
static msec_t current_time;

static bool earlier(const struct timer *a, const struct timer *b)
{
	return a->at != b->at ? a->at < b->at : a->order < b->order;
}

static void place(struct timer *timer, size_t slot)
{
	heap[slot] = timer;
	timer->slot = slot;
}

static void settle(struct timer *timer, size_t slot)
{
	for (; slot > 1 && earlier(timer, heap[slot / 2]); slot /= 2)
		place(heap[slot / 2], slot);
	for (size_t child; (child = 2 * slot) <= count; slot = child) {
		if (child < count && earlier(heap[child + 1], heap[child]))
			child++;
		if (!earlier(heap[child], timer))
			break;
		place(heap[child], slot);
	}
	place(timer, slot);
}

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
	timer->at = at;
	timer->order = next_order++;
	if (!timer->slot && count + 2 > capacity) {
		capacity = 2 * capacity + 64;
		heap = xreallocarray(heap, capacity, sizeof(*heap));
	}
	settle(timer, timer->slot ? timer->slot : ++count);
}

void timer_cancel(struct timer *timer)
{
	struct timer *last;

	if (!timer->slot)
		return;
	last = heap[count--];
	if (last != timer)
		settle(last, timer->slot);
	timer->slot = 0;
}

bool timer_pending(const struct timer *timer)
{
	return timer->slot != 0;
}

void timer_advance(msec_t now)
{
	current_time = now;
}

msec_t timer_next(void)
{
	return count ? heap[1]->at : NEVER;
}

bool timer_fire_next(void)
{
	struct timer *timer;

	if (!count || heap[1]->at > current_time)
		return false;
	timer = heap[1];
	timer_cancel(timer);
	timer->fire(timer);
	return true;
}
