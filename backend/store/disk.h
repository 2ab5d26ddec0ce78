/* The state directory's layout, and changes to it that survive a crash. Blocking; any thread. */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#define DISK_KEYRING "keyring"
#define DISK_STORE "store"
#define DISK_STATE "state"
#define DISK_ASIDE "aside"
#define DISK_LOGINS "logins"
#define DISK_CONTROL "control"
#define DISK_FILES "files"
#define DISK_LOG "leasefs.log"

/* The caller frees it. */
char *disk_join(const char *dir, const char *name);

/* Fails, with code EPERM, if the state directory or a part of it is a stranger's (path.h). */
int disk_check_root(const char *root, struct err *err);
/* Checks that, and creates what is missing of it, without syncing. */
int disk_create_root(const char *root, struct err *err);
/* Syncs `root` and its parent, which makes disk_create_root() durable. */
int disk_sync_root(const char *root, struct err *err);
/* Whether `root` holds nothing but its parts, and so is ours to close or to share. */
bool disk_is_all_ours(const char *root);

/*
 * A worker has root's state directory through its group. Where it is denied, the calls here call
 * `repair`, with a part that is to be made or "", and try once more.
 */
void disk_set_repair(void (*repair)(const char *part));
/* As open(2), with O_CLOEXEC and the mode 0600. */
int disk_open(const char *path, int flags);
int disk_make_dir(const char *dir, struct err *err);
int disk_sync(const char *path, struct err *err);

/* An error's text gives the cause alone, since callers know a better name for the file. */
int disk_read(const char *dir, const char *name, struct buf *out, struct err *err);

struct names {
	char **at;
	size_t count;
};

#define AUTO_NAMES CLEANUP(names_free)

void names_sort(struct names *names);
void names_free(struct names *names);
/* Sorted, and without names that start with a dot. An absent directory is empty. */
int disk_list(const char *dir, struct names *names, struct err *err);

/* A name in `dir` that disk_list() hides and disk_sweep() removes. The caller frees it. */
char *disk_temporary(const char *dir);
/* Removes what killed writers left. Nobody may be writing to `dir`. */
void disk_sweep(const char *dir);

/*
 * Gives an unreadable file a second name under aside/, durably, so that the first can be replaced
 * or removed. Returns that name, which the caller frees.
 */
char *disk_set_aside(const char *root, const char *dir, const char *name, struct err *err);

struct disk_change {
	const char *name;
	const struct buf *bytes; /* NULL removes the file */
	bool failed;             /* set by disk_apply() */
};

/*
 * Makes the changes in order, each by one rename or unlink, and syncs them together. On -1, `err`
 * is the first failure, and those not `failed` were made.
 */
int disk_apply(const char *dir, struct disk_change *changes, size_t count, struct err *err);
/* The same for one file. */
int disk_put(const char *dir, const char *name, const struct buf *bytes, struct err *err);
