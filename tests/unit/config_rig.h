/* For the unit tests and the fuzz target of mount/config, so without cmocka. */
#pragma once

#include "fs/task/spec.h"

/* The task's spec after a trip through its stored form. NULL if that changed it, or it is bad. */
struct task_spec *spec_round_trip(const json_t *task, struct err *err);
