/* The task that `run --secret` stands for, as the text that a user could have written. */
#pragma once

#include "mount/config/config.h"

/* Appends a configuration in JSON. */
int secret_options_write(const struct secret_options *options, struct buf *out, struct err *err);
