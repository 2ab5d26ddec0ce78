/*
 * The public keys of the configured Nomad. They are fetched when first needed, and stored, so that
 * a task can be proven while Nomad is down. Loop thread.
 */
#pragma once

#include "backend/base/json.h"
#include "backend/base/timer.h"

#include <sys/queue.h>

/* The array of its key set, or NULL. The caller releases it. */
json_t *nomad_keys_get(void);

/* Embed it, zeroed, and set `done`. */
struct keys_wait {
	void (*done)(struct keys_wait *wait);
	struct timer timer;
	LIST_ENTRY(keys_wait) link;
};

/*
 * Fetches them again, and calls `done` within 2 s, whatever came of it. False, and no call, if no
 * Nomad is configured or it has just failed to answer.
 */
bool nomad_keys_await(struct keys_wait *wait);
