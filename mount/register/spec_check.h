/*
 * What a sandbox's spec may hold. The configuration's reader has checked it all, with better
 * messages, but in a renderer, which the sandbox may have taken over. So every member must have a
 * row here. Any thread.
 */
#pragma once

#include "backend/base/json.h"

/* Whether JSON text is of a shape that a spec can have, before parsing it takes memory. */
bool sandbox_spec_may_parse(const struct buf *text);
/* The maps are as in config.h. "name", "uid", "gid" and "sandboxed" are the caller's to set. */
int sandbox_spec_check(json_t *task, const char *uid_map, const char *gid_map, struct err *err);
