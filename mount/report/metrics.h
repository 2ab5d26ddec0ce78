/* Prometheus metrics over HTTP. docs/monitoring.md lists them. Loop thread. */
#pragma once

#include "fs/task/task.h"

/* Listens on "ADDRESS:PORT", or with NULL stops. A failure leaves the former listener in place. */
int metrics_configure(const char *address_or_null, struct err *err);

/* These count the event, whether or not anybody listens. */
void metrics_lease(const struct engine_event *event);
void metrics_change(const struct task_event *event);

struct metrics_page;

/* What is reported of a task. */
struct metrics_task {
	const char *name;
	const json_t *labels; /* or NULL */
	enum secret_state state;
	bool ready, environment_behind;
	uint64_t generation;
	const struct task_secret *secrets;
	size_t secret_count;
	struct change_view change;
};

/* The counters as they are now. Takes `servers`, from engine_servers_status(). */
struct metrics_page *metrics_take(uint32_t worker_restarts, json_t *servers);
/* It copies what it needs. */
void metrics_add_task(struct metrics_page *page, const struct metrics_task *task);
/* Appends every metric in Prometheus's text format, and frees the page. Any thread. */
void metrics_write(struct buf *out, struct metrics_page *page);
