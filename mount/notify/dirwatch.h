/*
 * Follows a task's directory by its path, through new generations and lost or replaced mounts. It
 * looks when inotify or the mount table says so, or when asked to; it polls only where it must.
 */
#pragma once

#include "backend/base/loop.h"
#include "mount/notify/pinned.h"

struct dirwatch {
	const char *path;
	json_t *status;        /* as last read, or NULL */
	struct pinned *latest; /* the newest generation that was read, or NULL */
	msec_t lost_since;     /* NEVER while it can be read; otherwise `trouble` says why not */
	struct err trouble;

	void (*changed)(struct dirwatch *dir);
	int control; /* its .leasefs */
	int inotify_watch;
	struct io inotify, mounts;
	struct timer timer;
};

/* `changed` is called after each look that the event loop causes. */
void dirwatch_open(struct dirwatch *dir, const char *path, void (*changed)(struct dirwatch *));
void dirwatch_close(struct dirwatch *dir);

void dirwatch_look(struct dirwatch *dir);
/* Makes sure of another look no later than `at`. */
void dirwatch_look_by(struct dirwatch *dir, msec_t at);

/* The task's name, or failing that its path. */
const char *dirwatch_name(const struct dirwatch *dir);
bool dirwatch_ready(const struct dirwatch *dir);
/* The entry in status.json of a withheld file, or NULL. */
const json_t *dirwatch_withheld(const struct dirwatch *dir);

/* One line that says what a start is waiting for. */
void dirwatch_log_waiting(const struct dirwatch *dir);
/* A line for each secret and file that is lacking, with the cause. */
void dirwatch_log_lacking(const struct dirwatch *dir);
