/* Signals and scripts that are due: each signal once the target can take it, then each script. */
#pragma once

#include "mount/notify/pinned.h"
#include "mount/notify/plan.h"
#include "mount/notify/target.h"

/* Zero-initialise it, and set `target`. It calls the target's `changed` when it can advance. */
struct delivery {
	struct target *target;
	struct pinned *pinned; /* the generation being delivered; NULL while idle */
	uint64_t signals;
	uint64_t owed;   /* signals for a process that the pid file does not name yet */
	json_t *scripts; /* still to run */
	json_t *script;  /* running */
	struct child child;
	bool timed_out;
	msec_t script_deadline;
	struct timer timer;
};

enum delivery_state {
	DELIVERY_BUSY,
	DELIVERY_DONE,
	DELIVERY_FAILED, /* a script with fail_on_error; it has been logged */
};

/* Joins what is still undelivered, so that a signal that was put off is sent only once. */
void delivery_add(struct delivery *delivery, const struct plan *plan, struct pinned *pinned);
enum delivery_state delivery_advance(struct delivery *delivery);
/* Drops what is left, and kills a running script; `child.alive` says when that has gone. */
void delivery_clear(struct delivery *delivery);
