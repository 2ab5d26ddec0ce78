/* What records.c shares with records_disk.c. */
#pragma once

#include "mount/tasks/records.h"

/* In the arena: a stored format. */
struct entry {
	uint64_t ticket; /* of two entries with one name, the later counts */
	int64_t shift;
	uint32_t len;
	uint8_t unwritten, removed, cold, memory_only;
	char text[]; /* the name, a NUL, and `len` bytes of JSON */
};

struct entry *records_entry(const char *name);
const char *records_entry_json(const struct entry *entry);
/* Replaces the entry of that name. `like` gives the shift and the flags. */
struct entry *records_store(const char *name, const json_t *record, const struct entry *like);
void records_forget(struct entry *entry);

/* Has an unwritten entry written. */
void records_queue(struct entry *entry);
void records_sync(struct records *records, uint64_t ticket);
