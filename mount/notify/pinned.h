/* A generation that the notifier has read, and pins while it has a reference. */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"
#include "backend/base/limits.h"

#include <sys/queue.h>
#include <sys/types.h>

#define MANIFEST_FORMAT 1

struct pinned {
	int64_t generation;
	json_t *manifest;
	struct buf variables; /* NUL-separated */
	uid_t owner;          /* the task's user */
	gid_t group;
	/* As last heard, on clock_now()'s clock: when its first lease ends, or NEVER. */
	msec_t ends, environment_ends;

	int fd; /* the pin; -1 once its mount is lost */
	char *name;
	ino_t inode;
	unsigned references;
	LIST_ENTRY(pinned) link; /* once it is adopted */
};

/*
 * The generation `name` in `control` (a task's .leasefs), with a new reference. It waits for the
 * mount, and alone of these functions may be called on any thread. The error's code is
 * EPROTONOSUPPORT if the format is too new, and EPERM if a stranger has written the task's spec.
 */
struct pinned *pinned_read(int control, const char *name, struct err *err);
/* Adds it to those that the functions below keep, or returns the one of them that is the same. */
struct pinned *pinned_adopt(struct pinned *pinned);
/* Makes `*holder` refer to `pinned`. Either may be NULL. */
void pinned_set(struct pinned **holder, struct pinned *pinned);

/*
 * Takes the ends of leases from a status.json. If that is `complete`, the leases of a generation
 * that it lacks have ended.
 */
void pinned_update_all(const json_t *status, bool complete);
/* The mount is lost: lets go of it, and keeps what was read. */
void pinned_release_all(void);
/* An array of their names, by which a new mount may have them too. */
json_t *pinned_names(void);
/* Their generations, and then zeros. The last place is left for one that is being read. */
void pinned_numbers(uint64_t numbers[LIMIT_PINNED_GENERATIONS]);
/* Moves the pin of `found` to a released generation that it equals, if there is one. */
void pinned_recover(struct pinned *found);
