/*
 * The lease state of one daemon or `run`: a directory of named, sealed records.
 * Every call blocks on the disk. One thread at a time.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

struct state;

/* The daemon's instance. Any other is a `run`'s, and is removed by state_close() when empty. */
#define STATE_DAEMON "daemon"

/*
 * `key_file` may be NULL. The keyring is created when first needed. The caller keeps two live
 * processes off one instance.
 */
struct state *state_open(const char *state_dir, const char *key_file, const char *instance,
			 struct err *err);
void state_close(struct state *state);

typedef void state_record_fn(void *context, const char *name, const struct buf *data);

/*
 * Reads every record. One that is damaged, or whose key is lost, is logged and set aside. One of a
 * newer format, or a key_file that does not fit, fails the call and changes nothing.
 */
int state_load(struct state *state, state_record_fn *found, void *context, struct err *err);

/* The same for an instance that may be running: it passes over what it cannot read. */
int state_peek(struct state *state, state_record_fn *found, void *context, struct err *err);

/* Moves here the records of every other `run` instance that `is_alive` denies, and reads them. */
int state_adopt(struct state *state, bool (*is_alive)(void *context, const char *instance),
		state_record_fn *found, void *context, struct err *err);

struct state_change {
	char *name;
	struct buf data; /* state_write() frees it once it is sealed */
	bool remove;
	bool failed; /* set by state_write() */
};

/* Applies each change atomically, and syncs them together. On -1, those not `failed` were made. */
int state_write(struct state *state, struct state_change *changes, size_t count, struct err *err);

/* Whether `name` can be an instance's or a record's. */
bool state_name_is_valid(const char *name);
/* The logical name that a record is sealed for, in any instance. The caller frees it. */
char *state_sealed_name(const char *name);
