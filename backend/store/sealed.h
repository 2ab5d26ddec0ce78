/*
 * The envelope of every stored file. Pure; any thread. docs/store.md has the layout.
 *
 * A file opens only under the logical name that it was sealed for, so one can't pass for another.
 * Error codes here and in the rest of this folder:
 *   EBADMSG          damaged
 *   ENOKEY           its key is lost
 *   EPROTONOSUPPORT  written in a newer format
 *   EKEYREJECTED     the key_file is absent or does not fit
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#define SEALED_FORMAT 1
#define KEY_BYTES 32
#define KEY_ID_LEN 16

struct key {
	char id[KEY_ID_LEN + 1]; /* lower-case hex */
	unsigned char bytes[KEY_BYTES];
};

#define AUTO_KEY CLEANUP(key_wipe)

/* All zeros: it hides nothing, and still shows damage. */
extern const struct key key_none;

void key_generate(struct key *key);
void key_wipe(struct key *key);
/* Whether `text` starts with a key id. */
bool key_id_at(const char *text);

/* Appends the sealed file to `out`. */
void sealed_make(struct buf *out, const struct key *key, const char *name, const struct buf *plain);
/* Which key `file` claims to need. */
int sealed_key_id(const struct buf *file, char id[KEY_ID_LEN + 1], struct err *err);
/* Appends the content to `plain`, if `key` sealed it. Check the header first, with the above. */
int sealed_open(const struct buf *file, const struct key *key, const char *name, struct buf *plain,
		struct err *err);

/* Whether `err` is about this one file's content, which trying again will not mend. */
bool sealed_is_unreadable(const struct err *err);
