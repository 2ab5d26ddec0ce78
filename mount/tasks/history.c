#include "mount/tasks/history.h"

struct history *history_get(void)
{
	static struct history *history;

	if (!history)
		history = arena_singleton(ARENA_HISTORY, sizeof(*history));
	return history;
}
