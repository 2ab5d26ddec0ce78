/*
 * The embedded store: one sealed file per path. Each call takes the keyring's lock, and blocks on
 * the disk. Paths are in normal form (query.h). Errors leave naming the path to the caller; their
 * codes are sealed.h's, ENOENT for no such entry and EINVAL for one that can't be stored.
 */
#pragma once

#include "backend/base/json.h"
#include "backend/store/disk.h"
#include "backend/store/keyring.h"

struct entry {
	/* Strings of any bytes, so not for json_write(). A generated entry's are empty. */
	json_t *fields;
	msec_t ttl_ms, max_ttl_ms; /* not 0: each lease gets new random values */
};

#define AUTO_ENTRY CLEANUP(entry_free)

void entry_free(struct entry *entry);
/* An entry as the content of its sealed file, and back. */
int entry_encode(const struct entry *entry, struct buf *out, struct err *err);
int entry_decode(const struct buf *plain, struct entry *entry, struct err *err);
/* {"data", "binary"}, which json_write() keeps whole: "binary" lists the fields now in base64. */
json_t *entry_value(const struct entry *entry);

int store_get(struct keyring *keyring, const char *path, struct entry *entry, struct err *err);
/* These two set an unreadable entry aside, and refuse to touch one of a newer format. */
/* `old` starts zeroed, and gets what was replaced. */
int store_replace(struct keyring *keyring, const char *path, const struct entry *entry,
		  struct entry *old, struct err *err);
int store_remove(struct keyring *keyring, const char *path, struct err *err);

typedef int store_change_fn(void *context, struct entry *entry, struct err *err);

/*
 * Reads the entry, lets `change` alter it and writes it, with no other writer in between. An absent
 * one starts with no fields.
 */
int store_update(struct keyring *keyring, const char *path, store_change_fn *change, void *context,
		 struct err *err);

/* Every path, sorted. */
int store_list(struct keyring *keyring, struct names *paths, struct err *err);

/* An entry's file name within store/, and back. The caller frees them. */
char *store_file_name(const char *path, struct err *err);
/* NULL for a file that is no entry. */
char *store_path_of(const char *file_name);
/* The logical name that the file is sealed for. */
char *store_sealed_name(const char *path);
