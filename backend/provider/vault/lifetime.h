/* How a value from one of Vault's engines ends, beside any lease that it has. Pure. */
#pragma once

#include "backend/provider/provider.h"

/* Nothing from a server counts as longer. */
#define VAULT_LONGEST_TTL (100 * 365 * DAY)

/* A member that counts seconds, or 0. */
msec_t vault_seconds(const json_t *object, const char *key);

/*
 * `*rotates` is set if Vault then puts another value in its place, which is only to be read again.
 * Not for a stored secret, whose fields are the user's and mean nothing.
 */
struct lifetime vault_lifetime(const struct query *query, const json_t *value, bool *rotates);
