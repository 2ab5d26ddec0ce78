/*
 * How a keeper passes itself to another release's program. A change to this, to enum kept_fd or to
 * struct launch means a new HANDOVER_FORMAT, and code that takes over the old one.
 */
#pragma once

#include "mount/keeper/keeper.h"

/* In format 1 there is no KEPT_FILES, and the worker was root. */
#define HANDOVER_FORMAT 2

#define ROLE_CONSENT "consent"
#define ROLE_TRIAL "worker"
#define ROLE_KEEPER "keeper"

/* Takes that role in the program open on `binary`. Returns if that fails. */
void handover_exec(const struct keeper *keeper, int binary, const char *role);

/*
 * If this program was started by that call, fills in `keeper` and returns the role; else NULL. It
 * exits if the format is not one that it can take over.
 */
const char *handover_receive(struct keeper *keeper);
