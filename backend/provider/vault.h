/* What the files of the Vault provider share. Others use provider.h. */
#pragma once

#include "backend/provider/notice.h"
#include "backend/provider/op.h"
#include "backend/provider/vault_path.h"

struct vault {
	struct remote remote;
	struct map mounts; /* what detection found, by the mount's path */
	json_t *approles;  /* vault_approle.c's notes */
};

struct vault_op {
	struct op op;
	struct vault_answer answer; /* to the last request, whose verdict is also the op's */
	enum vault_ask ask;
	json_t *hidden;
	op_step *answered;

	/* A 403 that is being explained. */
	struct verdict *refused;
	op_step *explained;

	/* A fetch. */
	struct vault_mount mount;
	struct vault_route route;
	msec_t mount_seen_at;
	struct vault_answer *doubted; /* a "no" that is held back while the mount is checked */
	bool detected; /* this call has asked about its mount, or waited for one that did */

	/* An AppRole login. */
	char *role_id, *secret_id;
	struct notice *notice;
};

enum vault_pace {
	VAULT_QUICK,   /* harmless to repeat, so given up on early */
	VAULT_RENEWAL, /* the same, but it may wait on a database */
	VAULT_LOGIN,   /* it may wait on an identity provider */
	VAULT_SPEND,   /* it may use up a credential: sent once */
	VAULT_MINT, /* it may make a credential: sent once, and awaited as long as Vault works on it
		     */
	VAULT_PROBE,
};

struct vault_request {
	const char *method; /* NULL for GET */
	const char *path;   /* encoded, after "/v1/" */
	const char *token;
	json_t *body, *hidden; /* borrowed; `hidden` is kept out of messages, as the token is */
	enum vault_ask ask;
	enum vault_pace pace;
};

static inline struct vault_op *vault_op(struct op *op)
{
	return container_of(op, struct vault_op, op);
}

static inline struct vault *vault_of(struct op *op)
{
	return container_of(op->remote, struct vault, remote);
}

/* Sends a request, then runs `answered`. */
void vault_ask(struct op *op, const struct vault_request *request, op_step *answered);
/* Asks about `token`. The verdict is OK for a live token, and BAD_TOKEN for a dead one. */
void vault_look_up(struct op *op, const char *token, op_step *answered);
/* Runs `explained`, having first turned a 403 into DENIED or BAD_TOKEN. */
void vault_explain_refusal(struct op *op, op_step *explained);
/* Posts `body` to the login of the call's auth mount. On success the reply has the token. */
void vault_post_login(struct op *op, json_t *body, json_t *hidden, enum vault_pace pace,
		      op_step *answered);

void vault_fetch(struct op *op);
void vault_login(struct op *op);
void vault_login_approle(struct op *op);
