/* Other processes, as this one's pid namespace numbers them. One thread at a time. */
#pragma once

#include <sys/types.h>

/* The kernel names a reader by its thread. If the process cannot be told, this gives `thread`. */
pid_t process_of(pid_t thread);
