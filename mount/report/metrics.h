/* Prometheus metrics over HTTP. docs/monitoring.md lists them. Loop thread. */
#pragma once

#include "backend/lease/engine.h"

/* Listens on "ADDRESS:PORT", or with NULL stops. A failure leaves the former listener in place. */
int metrics_configure(const char *address_or_null, struct err *err);

/* Counts the event, whether or not anybody listens. */
void metrics_lease(const struct engine_event *event);

struct metrics_snapshot;

/* The counters as they are now. Takes `status`, which nobody may change afterwards. */
struct metrics_snapshot *metrics_take(json_t *status);
/* Appends every metric in Prometheus's text format, and frees the snapshot. Any thread. */
void metrics_write(struct buf *out, struct metrics_snapshot *snapshot);
