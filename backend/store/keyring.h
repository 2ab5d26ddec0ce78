/*
 * The keys that seal the store and the lease state: one file each, and a link to the active one.
 * Nothing else records a key, so no record of one can exist without its material.
 *
 * Sealed files are read and written only under the keyring's lock, which holds between processes,
 * and keys are in memory only while it is held. Blocking; one thread at a time for each handle.
 */
#pragma once

#include "backend/base/clock.h"
#include "backend/store/sealed.h"

struct keyring;

#define AUTO_KEYRING CLEANUP(keyring_cleanup)
/* On a pointer that keyring_lock() returned. */
#define AUTO_UNLOCK CLEANUP(keyring_unlock)

/* No I/O. With a NULL `key_file`, the one that the keyring was last used with is read. */
struct keyring *keyring_new(const char *state_dir, const char *key_file);
void keyring_cleanup(struct keyring **keyring);
const char *keyring_state_dir(const struct keyring *keyring);

enum keyring_mode {
	KEYRING_READ,      /* shared; fails with ENOENT if there is no state directory */
	KEYRING_WRITE,     /* shared; makes the directory and an active key if they are lacking */
	KEYRING_EXCLUSIVE, /* alone; otherwise as KEYRING_READ */
};

/*
 * Waits a bounded time for the lock, and reads the keys. A keyring that meets a key_file for the
 * first time is wrapped with it. Returns `keyring`, or NULL. The calls below need the lock.
 */
struct keyring *keyring_lock(struct keyring *keyring, enum keyring_mode mode, struct err *err);
void keyring_unlock(struct keyring **locked);
/* Fails on another user's state directory, unless that is root's and shared with this worker. */
int keyring_check_owner(const struct keyring *keyring, struct err *err);

struct keyring_key {
	struct key key; /* if `damaged`, only its id */
	msec_t created; /* wall clock */
	bool wrapped, damaged;
};

/* Every key that has a file, oldest first. */
const struct keyring_key *keyring_keys(const struct keyring *keyring, size_t *count);
/* The key for new writes, or NULL if there is none or it is lost. Never NULL for KEYRING_WRITE. */
const struct key *keyring_active(const struct keyring *keyring);
/* Where the key with this id is, or was. The caller frees it. */
char *keyring_key_path(const struct keyring *keyring, const char *id);

/* As sealed_open(), with whichever key the file names. */
int keyring_unseal(const struct keyring *keyring, const struct buf *file, const char *name,
		   struct buf *plain, struct err *err);

/* These need KEYRING_EXCLUSIVE. Makes a key durable, and then active. */
int keyring_add(struct keyring *keyring, struct err *err);
/* Deletes a key's file, or sets it aside if damaged. keyring_keys() goes on listing it. */
int keyring_remove(struct keyring *keyring, const struct keyring_key *key, struct err *err);
