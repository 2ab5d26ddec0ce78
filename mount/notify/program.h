/* Becoming one of the task's programs: its variables, its words, and where it is found. */
#pragma once

#include "backend/base/buf.h"
#include "mount/notify/notify.h"

/*
 * `variables` are NUL-separated, and override the command's environment. If `argv` is the command's
 * own, its `expand` and `lookup` apply. Exits with 126 or 127 if it cannot be run.
 */
_Noreturn void program_execute(const struct notify_command *command, char *const *argv,
			       const struct buf *variables);
