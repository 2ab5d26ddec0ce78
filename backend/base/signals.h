/* Signal names as people write them. */
#pragma once

/* "SIGHUP", "HUP", "sighup" or "1". Returns 0 for anything else. */
int signal_parse(const char *name);
/* "HUP" for SIGHUP; "?" for a signal without a name. */
const char *signal_name(int number);
