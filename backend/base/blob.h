/*
 * Large bytes that many tasks have, kept once. A blob never changes, and is wiped with its last
 * reference. Any thread.
 *
 * Equal bytes are one blob only within a scope, which stands for the secrets that they came from.
 * Otherwise a sandbox could tell, by the time that it takes, whether another has what it guesses.
 */
#pragma once

#include "backend/base/digest.h"

/* Less than this costs more to share than to copy. */
#define BLOB_SMALLEST (16 * 1024UL)
/* The member by which a record names a blob. The blob is then stored for as long as the record. */
#define BLOB_MEMBER "&blob"

struct blob {
	struct digest name; /* tells nothing of the bytes; another process would choose another */
	struct buf bytes;
	json_t *json; /* what the bytes say, if a holder has put it here; loop thread */
	size_t refs;
};

/* These give a new reference. */
struct blob *blob_share(const struct digest *scope, const struct buf *bytes);
/* For one that was stored under `name`. */
struct blob *blob_restore(const struct digest *name, const struct buf *bytes);
/* NULL if there is none, or `name` is NULL. */
struct blob *blob_find(const char *name);
/* NULL is fine for these. */
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);
