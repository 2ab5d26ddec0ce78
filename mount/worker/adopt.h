/* Takes over the records of `run` instances that are gone, so that their leases get revoked. */
#pragma once

#include "backend/lease/engine.h"
#include "backend/store/state.h"
#include "mount/ipc/launch.h"

/* Gives a stored record to the engine; false if the engine has no use for it. */
bool adopt_record(struct engine *engine, const char *name);

/* While the worker may still watch the instances' locks. */
void adopt_prepare(const struct launch *launch);
/* Looks now, and in the daemon again whenever a `run` ends. */
void adopt_start(struct state *state);
/* Stops watching. A search, and that, may take a while yet. */
void adopt_stop(void);
bool adopt_busy(void);
