/*
 * Follows a task's directory by its path, through new generations and lost or replaced mounts. It
 * looks when inotify or the mount table says so, or when asked to; it polls only where it must.
 * Nothing here waits for the mount.
 */
#pragma once

#include "backend/base/loop.h"
#include "mount/notify/look.h"

struct dirwatch {
	const char *path;
	json_t *status;        /* as last read, or NULL */
	struct pinned *latest; /* the newest generation that was read, or NULL */
	msec_t lost_since;     /* NEVER while it can be read; otherwise `trouble` says why not */
	msec_t away_since;     /* since when it is lost as LOOK_AWAY says, or NEVER */
	bool refused;          /* it is lost as LOOK_REFUSED says */
	struct err trouble;
	msec_t looking_since; /* NEVER between looks */
	bool outdated;        /* dirwatch_look() has had no answer yet */
	struct report report; /* goes with each look */
	int id;               /* of the notifier in `status`; 0 if the daemon takes no reports */
	bool heard;           /* `status` answers `report` as it is now */
	struct pinned *candidate; /* that is offered for validation, or NULL */

	void (*changed)(struct dirwatch *dir);
	struct look *look;            /* that is being taken, or NULL */
	bool look_again, asked_again; /* after that */
	struct look_identity identity;
	int control; /* its .leasefs; the daemon counts the notifier as present while it is open */
	int calls;
	uint64_t pins[LIMIT_PINNED_GENERATIONS]; /* as last sent on that */
	int inotify_watch;
	struct io inotify, mounts;
	struct timer timer, silence;
};

/*
 * `changed` is called after each look, and when one has taken too long. `calls` is the socket for
 * report_call, or -1 on a mount. Once per process.
 */
void dirwatch_open(struct dirwatch *dir, const char *path, int calls, const struct report *report,
		   void (*changed)(struct dirwatch *));
/* The event loop must not run again. */
void dirwatch_close(struct dirwatch *dir);

/* Looks now. Until that is done, the directory does not count as readable. */
void dirwatch_look(struct dirwatch *dir);
/* Makes sure of another look no later than `at`. */
void dirwatch_look_by(struct dirwatch *dir, msec_t at);

/*
 * Looks now, if that is news, or the pins are. A report without a key hangs up, for as long as this
 * mount lasts.
 */
void dirwatch_report(struct dirwatch *dir, const struct report *report);
/* The notifier's entry in the status, or NULL. */
const json_t *dirwatch_answers(const struct dirwatch *dir);

/* The task's name, or failing that its path. */
const char *dirwatch_name(const struct dirwatch *dir);
/* Whether `status` and `latest` are those of the directory as it is. */
bool dirwatch_readable(const struct dirwatch *dir);
bool dirwatch_ready(const struct dirwatch *dir);
/* Why it is lost, or slow to answer; or NULL. */
const char *dirwatch_trouble(struct dirwatch *dir);
