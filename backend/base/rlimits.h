/* The limits that `ulimit` sets, where they can keep the daemon from working. */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

/* Fails, and names the limit, if one is so low that no daemon could serve under it. */
int rlimits_check(struct err *err);
/* Appends those on memory and on the size of files that are set, for a failure that they may
 * explain. */
void rlimits_mention(struct buf *out);
