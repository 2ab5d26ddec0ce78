/*
 * Makes the keeper's lists of files (mount/ipc/file_list.h). Only from what the daemon's own user
 * has written, and never from what a worker says. These calls block.
 */
#pragma once

#include "backend/http/host_file.h"
#include "mount/ipc/launch.h"

/* Adds the list of `config` to `files`, a KEPT_FILES. Returns a KEPT_CONFIG. */
int lists_for_config(const char *state_dir, json_t *config, int files, struct err *err);
/* Only what its providers and logins are given, for whoever has to revoke its leases. */
void lists_remember_config(const char *state_dir, const json_t *config);
void lists_remember_key_file(const char *state_dir, const char *key_file);

/* Before `task add`. If that then fails and `*is_new` was set, forget it again. */
int lists_for_added_task(const char *state_dir, json_t *task, bool *is_new, struct err *err);
void lists_forget_task(const char *state_dir, const char *name);

/* For old_lists.c. */
void lists_of_config(json_t *config, struct buf *own, struct buf *lasting);
void lists_of_task(json_t *task, struct buf *own, struct buf *lasting);
void lists_add_host_file(void *list, const char *path, enum host_file_kind kind);
