/*
 * The keeper's lists of what it may open or listen on for the worker. Only commands that the
 * daemon's own user runs write them, and the worker can reach none.
 *
 * An entry is an enum file_use, a path and a NUL. An instance's list is in KEPT_FILES, and has a
 * USE_CONFIG entry before those of each configuration. The others are files in the state
 * directory's DISK_FILES, after a first entry that gives their format. These calls block.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

enum file_use {
	USE_READ = 'r',
	USE_DIRECTORY = 'd', /* list it, and read its entries */
	USE_CONNECT = 'c',
	USE_APPEND = 'a',
	USE_COMPUTED = '*', /* read any regular file: a template computes a path. It has no path. */
	USE_ROOT = 'u',     /* if there is any, that holds only beneath these */
	USE_METRICS = 'm',  /* an address and a port */
	USE_SANDBOX_SOCKET = 's',
	USE_FORMER_SOCKET = 'o', /* its connections may still be open */
	USE_CONFIG = 'g',        /* the path is that configuration's "files" */
};

/* What providers and logins have ever been given: a lease needs them until it is revoked. */
#define FILE_LIST_LASTING "lasting"
/* The start of the name of each added task's list. */
#define FILE_LIST_TASK "task-"

/* Unless it is there already. NULL adds nothing. */
void file_list_add(struct buf *list, enum file_use use, const char *path);
/* The entry after `entry`, or the first for NULL; NULL at the end. */
const char *file_list_next(const struct buf *list, const char *entry);
/* A NULL `path` stands for any. */
bool file_list_has(const struct buf *list, enum file_use use, const char *path);

/* A new descriptor for KEPT_FILES. */
int file_list_keep(const struct buf *list, struct err *err);
/* Appends to `list`. The error's code is ENOENT if there is no such list. */
int file_list_read(const char *state_dir, const char *name, struct buf *list, struct err *err);
/* Adds `entries` to that list, which it makes if need be. */
int file_list_extend(const char *state_dir, const char *name, const struct buf *entries,
		     struct err *err);
void file_list_remove(const char *state_dir, const char *name);
