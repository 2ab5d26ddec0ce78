/* Takes over the records of `run` instances that are gone, so that their leases get revoked. */
#pragma once

#include "backend/store/state.h"

/* Looks now, and in the daemon again whenever a `run` ends. */
void adopt_start(struct state *state);
bool adopt_busy(void);
