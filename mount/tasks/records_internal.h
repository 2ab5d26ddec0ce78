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

/* Every entry, then NULL. The caller frees the array. */
struct entry **records_entries(void);

/* records_blobs.c */
struct stored_blob;
/* Before a record is committed: stores the blobs that its JSON names. NULL if it names none. */
struct stored_blob **records_store_blobs(const char *json, size_t len);
/* Afterwards: takes those, in the place of the ones that the record `name` had. */
void records_replace_blobs(const char *name, struct stored_blob **blobs);
/* Once all records are there: has blob_find() know the blobs they name, and removes the others. */
void records_load_blobs(void);
bool records_is_blob(const struct entry *entry);

/* Has an unwritten entry written. */
void records_queue(struct entry *entry);
void records_sync(struct records *records, uint64_t ticket);
