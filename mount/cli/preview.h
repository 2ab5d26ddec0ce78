/*
 * One task on the engine, in this process and without a mount, until its files have their first
 * values. It runs the event loop, and can be used once in a process.
 */
#pragma once

#include "fs/task/task.h"

/* Takes `spec`. Stop signals are held until preview_close(). */
struct task *preview_open(const json_t *config, struct task_spec *spec, struct err *err);
/*
 * Waits until the providers have answered for each block that is not lazy, if only with a no, or
 * for startup_timeout. Returns 0, or the signal that cut it short.
 */
int preview_wait(void);
/* Revokes what was minted. What cannot be revoked in time is left to the next leasefs. */
void preview_close(void);
