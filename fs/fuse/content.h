/* The bytes of files, in the arena, counted by the nodes that share them. Loop thread. */
#pragma once

#include "backend/base/blob.h"

#include <stdint.h>

/* A stored format. */
struct content {
	uint64_t id;
	uint32_t size;
	uint32_t refs; /* counted afresh by each worker */
	char bytes[];  /* with a NUL after them */
};

/* A reference to a copy of `data`. If that is a `blob`'s, all who give it share one copy. */
struct content *content_new(const struct buf *data, const struct blob *blob);
/* NULL is fine. */
struct content *content_ref(struct content *content);
void content_unref(struct content *content);

/*
 * Counts one node more (1) or fewer (-1) beneath `directory` with this content and name, and says
 * whether it is the first or was the last. Unlike `refs`, that does not depend on other tasks.
 */
bool content_count_beneath(const struct content *content, const char *name, uint64_t directory,
			   int change);

/* While the tree loads: begin, claim each node's, and end, which frees the unclaimed. */
void content_load_begin(void);
struct content *content_claim(uint64_t id);
void content_load_end(void);
