/* `leasefs store edit`. */
#pragma once

#include "backend/store/keyring.h"

/*
 * Opens the secret in $EDITOR, and stores the fields that were changed there. What others have
 * changed meanwhile is kept; if that is one of the same fields, nothing is stored.
 */
int store_edit(struct keyring *keyring, const char *path, struct err *err);
