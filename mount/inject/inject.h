/*
 * Moves a Nomad job's secret-using templates to leasefs; docs/nomad.md says what that changes. It
 * touches neither the disk nor the network.
 *
 *   job          reads the job, and takes each task through the rest
 *   nomad        how Nomad reads a job, and `search` looks for words in one
 *   decide       which templates can move; `leases` and `variables` say what ties one to Nomad
 *   destination  where Nomad would put a template's file
 *   written      and the files that it gives to writeToFile
 *   spec         how Nomad delivers the spec; `body` has its blocks, and `timing` its times
 *   restarts     how a change restarts it, and `ready` how its checks become a probe
 *   rewrite      the other changes to the task and its group
 */
#pragma once

#include "backend/base/json.h"

struct inject_options {
	const char *audience, *auth_mount;
	bool keep_vault;
	const char **left_tasks; /* by name: these stay as they are */
	size_t left_task_count;
};

struct inject_result {
	struct buf job;    /* JSON, and a newline */
	struct buf report; /* lines for people, each ended by NUL */
	size_t left;       /* templates that use a secret, or may, and stay with Nomad */
};

/* `result` starts zeroed, and the caller frees its buffers. It fails only on what is not a job. */
int inject(const char *text, size_t len, const struct inject_options *options,
	   struct inject_result *result, struct err *err);
