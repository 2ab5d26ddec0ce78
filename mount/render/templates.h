/*
 * The worker's side of rendering a sandbox's templates. The renderer is given a value only when it
 * asks, and only from the snapshot of that block; its queries and its output are checked here.
 */
#pragma once

#include "fs/task/task.h"

/* For `struct task_host`. */
extern const struct task_renderer render_templates;
