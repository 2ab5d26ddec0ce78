/* Signal names as people write them, and which signals are faults. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* "SIGHUP", "HUP", "sighup" or "1". Returns 0 for anything else. */
int signal_parse(const char *name);
/* "HUP" for SIGHUP; "?" for a signal without a name. */
const char *signal_name(int number);

/* A fault, which the kernel sends to a thread for what that thread did, or abort()'s signal. */
bool signal_is_crash(int number);
/* Blocked, a fault would end the process without its handler, a sanitizer's report or a debugger.
 */
sigset_t signals_but_faults(void);
