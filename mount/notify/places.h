/*
 * Shows a task's files where its blocks ask for them: `link` and `copy_to`, made with the
 * notifier's own rights, and in a sandbox the links that the daemon mounts over files. It compares
 * and mends.
 */
#pragma once

#include "backend/base/job.h"
#include "backend/base/json.h"
#include "mount/ipc/protocol.h"

/* It reads the mount, so it is a job. */
struct places {
	struct job job;

	const char *dir;        /* the task's */
	const json_t *manifest; /* of the generation that is open as `generation` */
	int generation;
	bool can_cover, search; /* the daemon mounts links; and there may be placeholders left */

	bool failed;
	struct err err;
	/* For the daemon. Any more are found the next time. The names are the manifest's. */
	struct {
		const char *name;
		int file;
	} covers[PROTOCOL_LINKS];
	size_t cover_count;
};

/* For `job.run`. */
void places_update(struct job *job);
