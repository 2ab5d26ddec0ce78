/* The bytes of files, in the arena, counted by the nodes that share them. Loop thread. */
#pragma once

#include "backend/base/buf.h"

#include <stdint.h>

/* A stored format. */
struct content {
	uint64_t id;
	uint32_t size;
	uint32_t refs; /* counted afresh by each worker */
	char bytes[];  /* with a NUL after them */
};

/* With one reference. */
struct content *content_new(const struct buf *data);
/* NULL is fine. */
struct content *content_ref(struct content *content);
void content_unref(struct content *content);

/* While the tree loads: begin, claim each node's, and end, which frees the unclaimed. */
void content_load_begin(void);
struct content *content_claim(uint64_t id);
void content_load_end(void);
