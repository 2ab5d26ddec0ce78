/* The fifth layer: one task, with its logins and its secrets. See engine.h too. */
#pragma once

#include "backend/lease/secret.h"

struct owner {
	struct owner_info info;
	struct secrets secrets;
	struct login *logins[PROVIDER_KINDS];
	LIST_ENTRY(owner) link;
	bool restored, opened;
};

/* Frees its secrets too. Records and leases stay as they are. */
void owner_free(struct owner *owner);
/* Takes back the record of a secret, and gives it an owner. False if it is no such record. */
bool owner_restore(struct engine *engine, const struct stored_record *record);
/* Sets a restored owner to work, or closes it if nobody opened it. */
void owner_resume(struct owner *owner);
