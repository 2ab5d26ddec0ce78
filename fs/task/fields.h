/* Renders a `secret` or `token` block: one file per field of a value. Any thread. */
#pragma once

#include "fs/task/output.h"
#include "fs/task/spec.h"

/* `value` is as in provider.h, or NULL for an optional secret that is missing. */
int fields_render(const struct block_spec *block, json_t *value, struct output *output,
		  struct err *err);
