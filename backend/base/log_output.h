/* How the log's finished lines reach standard error. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `line` ends in a newline. It is `urgent` if the process may be about to die. */
void log_output(const char *line, size_t len, bool urgent);
