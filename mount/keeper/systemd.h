/* systemd's notification socket and descriptor store. Without NOTIFY_SOCKET these do nothing. */
#pragma once

#include "mount/ipc/launch.h"

void systemd_notify(const char *state);

/* Whether the unit has a descriptor store. */
bool systemd_can_store(void);
/* The three descriptors that make up the mount. */
void systemd_store(const int fds[KEPT_COUNT]);
void systemd_drop_stored(void);
/* Sets those three, if systemd passed them all back. */
bool systemd_take_stored(int fds[KEPT_COUNT]);
