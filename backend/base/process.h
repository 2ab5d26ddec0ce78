/* Other processes, as this one's pid namespace numbers them. One thread at a time. */
#pragma once

#include <limits.h>
#include <sys/types.h>

/* The kernel names a reader by its thread. If the process cannot be told, this gives `thread`. */
pid_t process_of(pid_t thread);
/* The same, and sets `program` to its path, or to "" if that may not be seen. */
pid_t process_with_program(pid_t thread, char program[PATH_MAX]);

/* For a process that may not look itself: `ask` does what process_with_program() does. */
void process_delegate(pid_t (*ask)(pid_t thread, char program[PATH_MAX]));
