/* What an answer from Vault or OpenBao means. Pure. */
#pragma once

#include "backend/provider/verdict.h"

/* One status means different things to different requests. */
enum vault_purpose {
	VAULT_TO_READ, /* or list */
	VAULT_TO_WRITE,
	VAULT_TO_LOG_IN,
	VAULT_TO_RENEW, /* a lease or a token */
	VAULT_TO_REVOKE,
	VAULT_TO_PROBE,
};

/* Whether an answer that is no envelope can be the value, as the field "raw". */
enum vault_raw { VAULT_NEVER_RAW, VAULT_RAW_BY_TYPE, VAULT_PUBLISHED };

struct vault_question {
	enum vault_purpose purpose;
	enum vault_raw raw;
	json_t *hidden; /* what the request carried and no message may; or NULL */
	char *sent;     /* its path and body, which an error may echo; or NULL */
};

/* What a 403 lets on about the token. */
enum vault_refusal {
	VAULT_NOT_REFUSED,
	VAULT_REFUSED_TOKEN,  /* "invalid token" */
	VAULT_REFUSED_POLICY, /* worded as the refusal of a token that was found */
	VAULT_REFUSED_BARE,   /* no token, the wrong network, or a dead token on OpenBao */
};

static inline bool vault_token_may_be_unknown(enum vault_refusal refusal)
{
	return refusal == VAULT_REFUSED_TOKEN || refusal == VAULT_REFUSED_BARE;
}

struct vault_answer {
	struct verdict verdict;
	int status;
	json_t *body; /* a JSON object, or NULL; the caller releases it */
	enum vault_refusal refusal;
	bool wrong_kv_path; /* a KV v2 mount was asked as if it were not one */
	msec_t date;        /* the server's clock, or 0 */
};

void vault_classify(struct vault_answer *answer, const struct vault_question *question,
		    const struct http_response *response);
/* Whether one of the warnings in `body` has these words. */
bool vault_warns(const json_t *body, const char *words);
