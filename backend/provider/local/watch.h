/* Tells the local provider's watches when an entry's file changes, through inotify. Loop thread. */
#pragma once

#include "backend/provider/provider.h"

struct local_watcher;

/* No I/O until the first watch. The state directory need not exist. */
struct local_watcher *local_watcher_new(const char *state_dir);
/* With no watch left. */
void local_watcher_free(struct local_watcher *watcher);

void local_watcher_add(struct local_watcher *watcher, struct watch *watch);
void local_watcher_remove(struct local_watcher *watcher, struct watch *watch);
