/*
 * Moves to the binary now on disk, in steps that can each be taken back. It must first say that it
 * understands the handover. Then, in the worker's place, it runs on trial as a keeper with a worker
 * of its own. Only once that serves does this keeper become it, and start the worker that stays.
 */
#pragma once

#include "mount/keeper/keeper.h"

/* The old keeper's part. It does not return if it succeeds. */
void upgrade_run(struct keeper *keeper);
/* The new program's, after handover_receive(). */
_Noreturn void upgrade_continue(struct keeper *keeper, const char *role);
