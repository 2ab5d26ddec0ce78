/*
 * A model of Vault behind the provider interface, on virtual time, for the engine's tests and the
 * simulator. Like Vault, it tells a lease nothing of its token's end. Tests set its fields freely.
 */
#pragma once

#include "backend/base/map.h"
#include "backend/provider/provider.h"

#include <sys/queue.h>

enum model_kind { MODEL_KV, MODEL_DATABASE, MODEL_CERTIFICATE, MODEL_WRITE, MODEL_TOKEN };

struct model_secret {
	enum model_kind kind;
	char *path;
	const char *canonical_path;
	struct model_secret *same_as; /* another spelling of that one */
	unsigned version;             /* of a KV secret, whose field "key" is "v" and this */
	enum outcome refusal;         /* what a fetch gets instead, unless OK */
	msec_t ttl_ms, max_ttl_ms, changes_at, issuer_end, latency_ms;
	msec_t granted_at;            /* tokens from before lack the policy for it */
	bool hung, throttled, orphan; /* the first two also of its leases' calls */
	struct model_grant *cached;   /* what a fetch gets instead of a new lease, or NULL */
	unsigned fetches, minted;
};

/* A token or a lease. Its number is its place in `model.grants`, and its field "username". */
struct model_grant {
	unsigned number;
	struct model_secret *secret; /* NULL for a token */
	struct model_grant *token;   /* NULL for a token and for a certificate */
	json_t *auth;                /* of a token */
	msec_t start, end, limit, ttl_ms;
	msec_t told_end, told_before,
		told_at; /* as of the last reply that arrived, and the one before */
	bool delivered, revoked;
	unsigned renewals, uses_left;
};

struct model {
	msec_t latency_ms, timeout_ms, retry_after_ms, token_ttl_ms, token_max_ttl_ms;
	msec_t lag_ms;       /* for which a new token is not known */
	msec_t unseen_ms;    /* how far its clock has run on while the host's stood still */
	unsigned token_uses; /* 0 for no limit */
	bool sealed, frozen, losing_replies, probe_lies, database_down, renewals_broken,
		renewals_hang;
	bool login_refused, revoke_denied, confirm_denied, watchable;
	struct model_grant *supplied; /* what a login reads from its file, instead of getting one */
	json_t *login_state;          /* to give to logins */
	json_t *login_state_seen;     /* what the last one brought */

	unsigned calls[CALL_CONFIRM + 1], in_flight, most_in_flight, watch_count;
	void (*on_call)(const struct call *call);
	void (*on_mint)(const struct model_grant *lease);

	struct map secrets;
	struct model_grant **grants;
	size_t grant_count;
	LIST_HEAD(, model_watch) watches;
};

extern struct model model;

/* Forgets everything. Calls then take 10 ms, and tokens last for ever. */
void model_reset(void);
struct provider *model_open(json_t *server);

struct model_secret *model_add(const char *path, enum model_kind kind, msec_t ttl_ms,
			       msec_t max_ttl_ms);
/* A new version of a KV secret, which also undoes its deletion. */
void model_put(struct model_secret *secret);
struct model_grant *model_issue_token(msec_t ttl_ms, msec_t max_ttl_ms);

/* By "user-7", "token-7" or a lease id; NULL if there is none. */
struct model_grant *model_grant(const char *name);
/* When it really ends or ended, its token's end included. */
msec_t model_end(const struct model_grant *grant);
bool model_alive(const struct model_grant *grant);
void model_revoke(struct model_grant *grant);
/* The host is paused: all that the server has granted grows older by `ms`. */
void model_skip(msec_t ms);
