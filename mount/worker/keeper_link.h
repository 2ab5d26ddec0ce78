/* Connects the worker's modules to the keeper, for what they may not do themselves. Loop thread. */
#pragma once

#include "mount/ipc/launch.h"

/* After loop_init(), and before there is another thread. */
void keeper_link_start(const struct worker_start *start);
/* 0 if the keeper has died. */
pid_t keeper_link_pid(void);
