/* What a good answer from Vault holds: a value, a lease, a token's time. Pure. */
#pragma once

#include "backend/provider/vault/lifetime.h"
#include "backend/provider/vault/path.h"

/* What was fetched, and from where. */
struct vault_source {
	const struct query *query;
	enum vault_engine engine;
	bool versioned; /* the path was under a KV v2 mount's data/ */
};

/* Why the `body` of a fetch that went well is no value after all, or NULL. */
const char *vault_why_no_value(const json_t *body, const struct vault_source *source);
/*
 * Fills in a new `value`, and the lease and the times. `wall` is this host's clock. A token's lease
 * id is kept in `lifetime`.
 */
void vault_read_secret(struct reply *reply, const struct vault_answer *answer,
		       const struct vault_source *source, msec_t wall, struct lifetime *lifetime);
/* Fills in the TTL and the uses of a lease or token that was issued, renewed or looked up. */
void vault_read_grant(struct reply *reply, const json_t *body);
