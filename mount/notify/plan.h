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
/* Makes `file`, an entry of a manifest, count as changed, whatever becomes of it. */
void plan_doubt(json_t *known, json_t *file);
/*
 * Does that for a file of `block`, or for its absence. Unless the process is owed the change,
 * only a script is. Returns whether anything is.
 */
bool plan_make_up(json_t *known, const json_t *manifest, const char *block, bool process_is_owed);
/* Whether a file differs between two manifests; or one that asks for a restart. */
bool plan_differs(const json_t *manifest, const json_t *other, bool for_restart);
/* The change_script that `block` has in `manifest`, or NULL. */
json_t *plan_script_of(const json_t *manifest, const char *block);
/* The path of a file in `manifest` that asks for a restart, or NULL. */
const char *plan_restarting_file(const json_t *manifest);
bool plan_has_script(const json_t *scripts, const json_t *script);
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
/*
 * When a restart that takes `needed_ms` can wait for others no longer. `notice_ms` is what the
 * old lease had left when the change was first seen.
 */
msec_t plan_go_by(msec_t lease_end, msec_t notice_ms, msec_t needed_ms);
/* The pause before the next try of an action that has failed. The first `last_ms` is 0. */
msec_t plan_backoff(msec_t last_ms);
