/* What the keeper's children run. */
#pragma once

#include "mount/keeper/keeper.h"

/* One with those, and with the arguments that daemon_main_hook() was given. */
struct keeper programs_new_keeper(bool no_mount);
