/* What ledger.c shares with ledger_disk.c. */
#pragma once

#include "mount/daemon/ledger.h"

/* In the arena: a stored format. */
struct entry {
	uint64_t ticket; /* of two entries with one name, the later counts */
	int64_t shift;
	uint32_t len;
	uint8_t unwritten, removed, cold, memory_only;
	char text[]; /* the name, a NUL, and `len` bytes of JSON */
};

struct entry *ledger_entry(const char *name);
const char *ledger_entry_json(const struct entry *entry);
/* Replaces the entry of that name. `like` gives the shift and the flags. */
struct entry *ledger_store(const char *name, const json_t *record, const struct entry *like);
void ledger_forget(struct entry *entry);

/* Has an unwritten entry written. */
void ledger_queue(struct entry *entry);
void ledger_sync(struct records *records, uint64_t ticket);
