/* A generation that the notifier has read, and pins while it has a reference. */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

#include <sys/queue.h>
#include <sys/types.h>

#define MANIFEST_FORMAT 1

struct pinned {
	int64_t generation;
	json_t *manifest;
	struct buf variables; /* NUL-separated */
	/* As last heard, on clock_now()'s clock: when its first lease ends, or NEVER. */
	msec_t ends, environment_ends;

	int fd; /* the pin; -1 once its mount is lost */
	char *name;
	ino_t inode;
	unsigned references;
	LIST_ENTRY(pinned) link;
};

/*
 * The generation that `current` in `control` (a task's .leasefs) names, with a new reference. The
 * error's code is ENOENT if there is none, and EPROTONOSUPPORT if its format is too new.
 */
struct pinned *pinned_open_current(int control, struct err *err);
/* Makes `*holder` refer to `pinned`. Either may be NULL. */
void pinned_set(struct pinned **holder, struct pinned *pinned);

/* Takes the ends of leases from a status.json. */
void pinned_update_all(const json_t *status);
/* The mount is lost: lets go of it, and keeps what was read. */
void pinned_release_all(void);
/* Pins again those generations that a new mount has too. */
void pinned_recover_all(int control);
