/*
 * One look at a task's directory. A mount can keep a reader waiting for ever, so it is taken on a
 * job's thread, and shares nothing with the rest of the notifier.
 */
#pragma once

#include "backend/base/job.h"
#include "fs/task/report.h"
#include "mount/notify/pinned.h"

enum look_result {
	LOOK_READ,
	LOOK_TROUBLE, /* that is no reason to give up the pins, such as a lack of descriptors */
	LOOK_GONE,    /* the mount is */
	LOOK_AWAY,    /* the mount that had the task answers, but has it no more */
	LOOK_REFUSED, /* for good: the directory is a stranger's, or too new to be understood */
};

/* Tells one .leasefs from another. */
struct look_identity {
	dev_t device;
	ino_t inode; /* 0 if none is open */
};

struct look {
	struct job job;

	char *path;
	struct look_identity
		identity; /* of the .leasefs that is known; afterwards, that was found */
	ino_t latest;     /* of a generation in that, which is not read again; or 0 */
	json_t *lost;     /* names of generations to pin again if it is another */
	int inotify;      /* or -1 */
	int watch;        /* or -1; if need be, one is added */
	int line;         /* the known .leasefs, to report on; or -1 */
	bool calls;       /* `line` is a socket instead, and is also told of the following */
	uint64_t pins[LIMIT_PINNED_GENERATIONS];
	struct report report;  /* none is made without a key */
	char *known_candidate; /* which is not read again; or NULL */

	enum look_result result;
	struct err trouble;
	int control;               /* the .leasefs if it is another, or -1 */
	struct pinned **recovered; /* those of `lost` that it has */
	size_t recovered_count;
	bool has_current;
	struct pinned *current; /* unless it is `latest` */
	json_t *status;         /* read after the pins were made; or NULL */
	int id;                 /* of the notifier's entry in that; 0 if the report was not taken */
	struct pinned *candidate; /* not pinned; NULL if there is none, or it is the known one */
};

/* For `job.run`. */
void look_take(struct job *job);
void look_free(struct look *look);
/* Leaves of a report what holds on any mount. */
void look_blank_report(struct report *report);
