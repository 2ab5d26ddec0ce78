/* Other programs, as `doctor` asks them what they are set to. It blocks. */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

/* Whether `name` can be run: from PATH, unless it has a slash. NULL cannot. */
bool program_exists(const char *name);

/*
 * Appends what the command prints. It fails, with its last complaint as the error, unless it exits
 * with 0 within ten seconds.
 */
int program_ask(const char *const *argv, struct buf *out, struct err *err);
