#include "backend/lease/common.h"

/* SplitMix64. It only spreads work over time: nothing secret depends on it. */
static uint64_t next_random(struct engine *engine)
{
	uint64_t mixed = engine->random += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
	return mixed ^ (mixed >> 31);
}

void engine_seed(struct engine *engine)
{
	engine->random = engine->host.seed;
	engine->serial = next_random(engine) >> 12;
}

unsigned engine_jitter(struct engine *engine)
{
	return (unsigned)(next_random(engine) % (JITTER_MAX + 1));
}

uint64_t engine_serial(struct engine *engine)
{
	return ++engine->serial;
}

uint64_t engine_tick(struct engine *engine)
{
	return ++engine->tick;
}

void engine_emit(const struct engine *engine, const struct engine_event *event)
{
	if (engine->host.event)
		engine->host.event(event);
}

bool engine_set_text(char **slot, const char *text)
{
	if (streq(*slot, text))
		return false;
	free(*slot);
	*slot = xstrdup(text);
	return true;
}

char *engine_describe(const struct query *query, const char *cause)
{
	return xasprintf("%s %s %s: %s", provider_name(query->provider), query_verb(query->kind),
			 query->path, cause);
}

void waiter_join(struct waiter *waiter, struct waiters *list)
{
	waiter_leave(waiter);
	waiter->list = list;
	TAILQ_INSERT_TAIL(list, waiter, link);
}

void waiter_leave(struct waiter *waiter)
{
	if (waiter->list)
		TAILQ_REMOVE(waiter->list, waiter, link);
	waiter->list = NULL;
}

void waiters_wake(struct waiters *list)
{
	struct waiter *waiter;

	while ((waiter = TAILQ_FIRST(list))) {
		waiter_leave(waiter);
		waiter->wake(waiter);
	}
}
