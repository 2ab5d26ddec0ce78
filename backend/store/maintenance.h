/*
 * What `leasefs keyring` does across all sealed files: the store's entries, and the lease records
 * of the daemon and of every `run`. Safe beside any writer. Each call takes the keyring's lock.
 */
#pragma once

#include "backend/base/json.h"
#include "backend/store/disk.h"
#include "backend/store/keyring.h"

/* [{"id", "state", "entries", "file", "created_at", "wrapped"}], lost keys included. */
json_t *maintenance_list(struct keyring *keyring, struct err *err);

/* Makes a new active key. */
int maintenance_rotate(struct keyring *keyring, char id[KEY_ID_LEN + 1], struct err *err);

struct maintenance_report {
	size_t done;         /* files or keys dealt with */
	struct names faults; /* "WHAT: CAUSE", for each file that could not be */
};

/* Opens every file. */
int maintenance_verify(struct keyring *keyring, struct maintenance_report *report, struct err *err);
/* Seals every file that it can read with the active key. */
int maintenance_rekey(struct keyring *keyring, struct maintenance_report *report, struct err *err);
/* Deletes the keys that nothing needs, and adds their ids to `pruned`. */
int maintenance_prune(struct keyring *keyring, struct names *pruned, struct err *err);
