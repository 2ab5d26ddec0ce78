/*
 * What a new generation asks of the notifier, and when. Pure: time comes in as an argument.
 *
 * `known` is what the task has been told of: an object from each path to its entry in a manifest.
 */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

struct plan {
	bool restart;     /* it beats the rest, which is then empty */
	bool removes;     /* one of the causes is a file that has gone */
	uint64_t signals; /* of SIGNAL_BIT() */
	json_t *scripts;  /* an array of distinct change_script objects, or NULL */
	json_t *causes; /* as `known`, for the files behind all this; NULL if there is nothing to do
			 */
	msec_t splay_ms, wait_min_ms, wait_max_ms;
};

/*
 * Compares versions. A lazy block's first values are no change, and are added to `known`. Without
 * `may_restart`, files that ask for a restart are left for later.
 */
struct plan plan_make(json_t *known, const json_t *manifest, bool may_restart);
/* For a task that has just been started: the scripts with run_on_first_render. */
struct plan plan_first(const json_t *manifest);
void plan_free(struct plan *plan);
/* Records in `known` that the task has been told of `manifest`. */
void plan_commit(json_t *known, const json_t *manifest, bool may_restart);
/* The path of a file in `manifest` that asks for a restart, or NULL. */
const char *plan_restarting_file(const json_t *manifest);
/* Appends `script` to the array `*scripts` unless it is there. */
void plan_add_script(json_t **scripts, json_t *script);

struct plan_times {
	msec_t first_change, last_change;
	msec_t lease_end; /* of the lease that the change replaces, or NEVER */
	msec_t kill_timeout_ms;
	double splay_share; /* drawn once per change, from 0 to 1 */
};

/* After `wait` and `splay`, as far as the old lease leaves room for them. */
msec_t plan_act_at(const struct plan *plan, const struct plan_times *times);
/* Until when the action waits for values that are lacking, and may be on their way. */
msec_t plan_wait_until(const struct plan *plan, const struct plan_times *times);
/* When a task that was told to stop at `stopping_since` gets SIGKILL. */
msec_t plan_kill_at(const struct plan_times *times, msec_t stopping_since);
