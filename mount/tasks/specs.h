/* Decodes a list of tasks, all or none. Any thread. */
#pragma once

#include "fs/task/spec.h"

/* One for each element of `tasks`, then NULL. */
struct task_spec **specs_decode(const json_t *tasks, struct err *err);
/* Frees the array and the specs in it. NULL is fine. */
void specs_free(struct task_spec **specs);
