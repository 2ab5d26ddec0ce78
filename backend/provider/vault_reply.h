/* What an answer from Vault or OpenBao means. Pure. */
#pragma once

#include "backend/provider/verdict.h"

/* One status means different things to different requests. */
enum vault_ask {
	VAULT_ASK_READ, /* or list */
	VAULT_ASK_WRITE,
	VAULT_ASK_LOGIN,
	VAULT_ASK_RENEW, /* a lease or a token */
	VAULT_ASK_REVOKE,
	VAULT_ASK_HEALTH,
};

/* What a 403 lets on about the token. */
enum vault_refusal {
	VAULT_NOT_REFUSED,
	VAULT_REFUSED_TOKEN,  /* "invalid token" */
	VAULT_REFUSED_POLICY, /* worded as the refusal of a token that was found */
	VAULT_REFUSED_BARE,   /* no token, the wrong network, or a dead token on OpenBao */
};

struct vault_answer {
	struct verdict verdict;
	int status;
	json_t *body; /* a JSON object, or NULL; the caller releases it */
	enum vault_refusal refusal;
	bool wrong_kv_path; /* a KV v2 mount was asked as if it were not one */
	msec_t date;        /* the server's clock, or 0 */
};

/* `hidden` holds what the request carried and no message may. */
void vault_classify(struct vault_answer *answer, enum vault_ask ask,
		    const struct http_response *response, const json_t *hidden);

enum vault_engine { VAULT_ENGINE_UNKNOWN, VAULT_ENGINE_KV1, VAULT_ENGINE_KV2, VAULT_ENGINE_OTHER };

/*
 * Fills in a new `value`, and the lease and the times, from a fetch that went well. `versioned`
 * says that the path was under a KV v2 mount's data/. `wall` is this host's clock.
 */
void vault_read_secret(struct reply *reply, const struct vault_answer *answer,
		       enum vault_engine engine, bool versioned, msec_t wall);
/* Fills in the TTL of a renewed lease, or of a token that was issued, renewed or looked up. */
void vault_read_grant(struct reply *reply, const json_t *body);
