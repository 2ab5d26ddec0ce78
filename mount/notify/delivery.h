/*
 * Signals and scripts that are due: each signal once the target can take it, then each script. What
 * fails is tried again, and holds nothing back meanwhile.
 */
#pragma once

#include "fs/task/report.h"
#include "mount/notify/helper.h"
#include "mount/notify/plan.h"
#include "mount/notify/target.h"

/* It calls the target's `changed` when it can advance. */
struct delivery {
	struct target *target;
	struct pinned *pinned; /* the generation being delivered; NULL while idle */
	uint64_t signals;
	uint64_t owed;   /* signals that found no process to take them */
	json_t *scripts; /* still to run */
	json_t *script;  /* running */
	json_t *blocks;  /* from each block that one of those is run for, to its script */
	json_t *failed;  /* from each block whose script is to be tried again, to its last code */
	msec_t retry_at, retry_ms;
	struct helper helper;
	struct timer timer;
};

enum delivery_state {
	DELIVERY_BUSY,
	DELIVERY_DONE,
	DELIVERY_FAILED, /* a script with fail_on_error; it has been logged */
};

void delivery_open(struct delivery *delivery, struct target *target);
void delivery_close(struct delivery *delivery);

/* Joins what is still undelivered, so that a signal that was put off is sent only once. */
void delivery_add(struct delivery *delivery, const struct plan *plan, struct pinned *pinned);
/* A script that is tried again is the one that its block has in `latest`. */
enum delivery_state delivery_advance(struct delivery *delivery, const struct pinned *latest);
/* Drops what is left, but for the scripts that have failed, and kills a running script. */
void delivery_clear(struct delivery *delivery);

/* Whether all that was added has arrived. */
bool delivery_is_complete(const struct delivery *delivery);
/* Fills in `failure`, if one stands. */
void delivery_describe(const struct delivery *delivery, struct report_failure *failure);
