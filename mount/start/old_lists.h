/*
 * Format 1 kept no lists of files, since its worker was root. They are made once from its records,
 * while only root has ever written those.
 */
#pragma once

#include "mount/ipc/launch.h"

/*
 * At each start, before the state directory is shared. `arena` is one that an earlier daemon left,
 * or -1. If it fails, what it found is in `files`, an empty KEPT_FILES; the worker stays root; and
 * it is tried again at the next start.
 */
void old_lists_convert(const char *state_dir, const char *key_file, int arena, int files);

/* For the trial of an upgrade from a running daemon of format 1. */
int old_lists_convert_running(const char *state_dir, int arena, struct err *err);
/* After that: a KEPT_FILES for the configuration in force. `is_last` removes its copy on the disk.
 */
int old_lists_of_running(const char *state_dir, bool is_last, struct err *err);
