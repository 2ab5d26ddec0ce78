/*
 * The audit log: a JSON line for each open of a secret, lease event and change. Loop thread.
 * No call but audit_flush() waits for the disk: what it can't take in time is dropped and counted.
 */
#pragma once

#include "backend/lease/engine.h"

#include <sys/types.h>

struct task_event;

/* NULL turns the log off. A file that can't be opened is logged, and tried again at each line. */
void audit_configure(const char *path_or_null);
/* Later lines go to whatever file has the name now. */
void audit_reopen(void);

/* The task's lines carry `labels`, which may be NULL. */
void audit_label(const char *task, const json_t *labels);
/* Its labels last a while longer, for the revocations that follow. */
void audit_task_ended(const char *task);

/* Call it before answering, while the opener still exists. `error` is 0 or an errno. */
void audit_open(const char *task, const char *file, uint64_t generation, uid_t uid, pid_t thread_id,
		int error);
void audit_lease(const struct engine_event *event);
void audit_change(const struct task_event *event);

/* Lines lost since this process started. */
uint64_t audit_dropped(void);
/* Before exit: waits a second at most for the queued lines to be written. */
void audit_flush(void);

/* "ok", "outage", "denied" and so on: the audit log's and the metrics' word for an outcome. */
const char *audit_outcome_name(enum outcome outcome);
