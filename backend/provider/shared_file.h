/*
 * A small JSON file that the processes of one state directory read and rewrite in turn. It is not
 * sealed, so it holds no secret. It is an aid: whatever fails, the caller goes on without it.
 * Loop thread.
 */
#pragma once

#include "backend/base/json.h"

struct shared_file;

/*
 * Waits a few seconds at most for its turn, then gives `taken` the content, which may be NULL.
 * Returns NULL, and calls nothing, unless provider_share_state_dir() was called.
 */
struct shared_file *shared_file_take(const char *name,
				     void (*taken)(void *context, json_t *content), void *context);
/* Once taken: replaces the content. */
void shared_file_write(struct shared_file *file, const json_t *content,
		       void (*written)(void *context));
/* Ends the turn. No callback follows. NULL is fine. */
void shared_file_release(struct shared_file *file);
