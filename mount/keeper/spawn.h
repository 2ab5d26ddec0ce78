/* The keeper's children that last. Each gives up its rights before it reads any input. */
#pragma once

#include "mount/keeper/keeper.h"

void spawn_worker(struct keeper *keeper);
/* The same for another release's keeper, from the program open on `binary`. See upgrade.c. */
void spawn_trial(struct keeper *keeper, int binary);

/* These are called in a child, and make it what they name. They return only if that fails. */
int spawn_become_publisher(const struct keeper *keeper, int socket, struct err *err);
int spawn_become_renderer(const struct keeper *keeper, int socket, struct err *err);
/* For main(): if this program was started by that call, confines it and runs `serve`. */
void spawn_resume_renderer(void (*serve)(int socket));
