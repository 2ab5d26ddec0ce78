/*
 * The groups' locks, as Nomad Variable locks. Each has a record, so that a successor worker holds
 * what this one held. Loop thread.
 */
#pragma once

#include "fs/task/task.h"

/* Before any task is opened. A stored lock that no task asks for in a few seconds is released. */
void locks_restore(void);

/* As in `struct task_cluster`. */
struct lock_view locks_want(const char *name);
void locks_give_up(const char *name);

/* Whether a release is still to be tried. */
bool locks_busy(void);
