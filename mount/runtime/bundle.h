/*
 * Edits an OCI bundle's config.json, and the process of an exec. A job's author controls much of
 * both, so nothing in them is ever opened or run on the host. Pure.
 */
#pragma once

#include "backend/base/json.h"

/* Inside the container. /dev is the one place that every engine makes writable. */
#define BUNDLE_DIRECTORY "/dev/leasefs"
#define BUNDLE_NOTIFIER BUNDLE_DIRECTORY "/leasefs-notify"

enum bundle_kind {
	BUNDLE_OTHER,     /* it asks nothing of leasefs */
	BUNDLE_REGISTERS, /* LEASEFS_SPEC */
	BUNDLE_BOUND,     /* LEASEFS_DIR */
};

enum bundle_kind bundle_kind(const json_t *config);
/* Whether the next function has been applied to it. */
bool bundle_has_notifier(const json_t *config);
/* Puts the notifier, which the host has at `notifier`, before the container's command. */
int bundle_add_notifier(json_t *config, const char *notifier, struct err *err);

/* Sets `variables`, NUL-separated, in `process`, but for those that the exec itself has set. */
void bundle_add_variables(json_t *process, const json_t *config, const struct buf *variables);
