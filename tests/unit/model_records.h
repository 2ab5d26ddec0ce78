/* A model of where records live: the keeper's memory at once, and the disk a little later. */
#pragma once

#include "backend/base/map.h"
#include "backend/base/timer.h"
#include "backend/lease/engine.h"

#define MODEL_FLUSH_MS 200

struct model_records {
	struct records records;
	struct engine *engine; /* to tell when records have settled; NULL while there is none */
	msec_t sync_ms;
	json_t *memory, *disk; /* records by name */
	json_t *unwritten;     /* the names of those that differ */
	uint64_t tickets;
	struct timer timer;
};

void model_records_init(struct model_records *store);
void model_records_free(struct model_records *store);
/* Every process is killed: only the disk is left. */
void model_records_lose_memory(struct model_records *store);
/* Gives a new engine its records, as read back from their text. */
void model_records_restore(struct model_records *store, struct engine *engine, bool cold,
			   msec_t shift);
/* The name of a record of `records` (memory or disk) whose text has `part`, or NULL. */
const char *model_records_find(json_t *records, const char *part);
/* Through text, as the daemon's are: a task's has parts that can only be written. NULL for NULL. */
json_t *model_records_read_back(const json_t *record);
