/* How the log's finished lines reach standard error. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "backend/base/log.h"

/* `line` ends in a newline. It is `urgent` if the process may be about to die. */
void log_output(const char *line, size_t len, bool urgent);
/* `on_loss` is told of lines that found no room, once there is some again. */
void log_output_set_pace(enum log_pace pace, void (*on_loss)(size_t lines));
