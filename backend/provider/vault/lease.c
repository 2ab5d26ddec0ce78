/* Renewing, confirming and revoking leases and the login's own token. */
#include "backend/provider/vault/vault.h"

#include <string.h>

json_t *vault_renewal_body(const struct call *call)
{
	json_t *body = json_object();

	if (call->increment_ms > 0)
		json_object_set_new(body, "increment",
				    json_integer((call->increment_ms + SECOND - 1) / SECOND));
	return body;
}

static void finish_renewal(struct op *op)
{
	if (op->call->op == CALL_TOKEN_RENEW && op->verdict.outcome == OUTCOME_BAD_TOKEN)
		op->verdict.outcome = OUTCOME_GONE;
	else if (op->call->op == CALL_TOKEN_RENEW && op->verdict.outcome == OUTCOME_DENIED)
		op->verdict.outcome = OUTCOME_FINAL;
	op_finish(op);
}

void vault_note_renewal(struct op *op)
{
	if (op->verdict.outcome == OUTCOME_OK) {
		vault_read_grant(&op->reply, vault_op(op)->answer.body);
		/* To the caller a TTL of 0 would mean no end. */
		if (!op->reply.ttl_ms)
			verdict_set(&op->verdict, OUTCOME_FINAL, "no more time was granted");
	}
}

static void on_renewed(struct op *op)
{
	vault_note_renewal(op);
	vault_explain_refusal(op, finish_renewal);
}

/* The default policy allows a lease's renewal only with its id in the body. */
void vault_renew(struct op *op)
{
	AUTO_JSON json_t *body = vault_renewal_body(op->call);
	struct vault_request request = {
		.method = "PUT",
		.path = op->call->op == CALL_RENEW ? "sys/leases/renew" : "auth/token/renew-self",
		.token = op->call->token,
		.body = body,
		.ask = VAULT_ASK_RENEW,
		.pace = op->call->op == CALL_RENEW ? VAULT_RENEWAL : VAULT_QUICK,
	};

	if (op->call->op == CALL_RENEW)
		json_object_set_new(body, "lease_id", json_text(op->call->lease_id));
	vault_ask(op, &request, on_renewed);
}

static void ask_to_revoke(struct op *op, const char *path, json_t *body, op_step *answered)
{
	struct vault_request request = {
		.method = "PUT",
		.path = path,
		.token = op->call->token,
		.body = body,
		.ask = VAULT_ASK_REVOKE,
		.pace = VAULT_RENEWAL,
		.on_itself = op->call->op == CALL_TOKEN_REVOKE,
	};

	vault_ask(op, &request, answered);
}

static void finish_revocation(struct op *op)
{
	if (op->call->op == CALL_TOKEN_REVOKE && op->verdict.outcome == OUTCOME_BAD_TOKEN)
		op->verdict.outcome = OUTCOME_OK;
	op_finish(op);
}

static void on_revoked(struct op *op)
{
	vault_explain_refusal(op, finish_revocation);
}

static void revoke_in_body(struct op *op)
{
	AUTO_JSON json_t *body = json_pack("{s:o}", "lease_id", json_text(op->call->lease_id));

	ask_to_revoke(op, "sys/leases/revoke", body, on_revoked);
}

static void on_revoked_in_url(struct op *op)
{
	enum vault_refusal refusal = vault_op(op)->answer.refusal;

	if (refusal == VAULT_REFUSED_POLICY || refusal == VAULT_REFUSED_BARE)
		revoke_in_body(op);
	else
		on_revoked(op);
}

/* Policies match the URL, so only this form lets a grant be limited to one role's leases. */
void vault_revoke_lease(struct op *op)
{
	const char *id = op->call->lease_id;
	AUTO_BUF struct buf path = { 0 };

	if (!id || !http_path_is_plain(id)) {
		revoke_in_body(op);
		return;
	}
	buf_add_str(&path, "sys/leases/revoke/");
	http_add_encoded(&path, id, strlen(id), "/");
	ask_to_revoke(op, buf_str(&path), NULL, on_revoked_in_url);
}

void vault_revoke_token(struct op *op)
{
	ask_to_revoke(op, "auth/token/revoke-self", NULL, on_revoked);
}

static void on_confirmed(struct op *op)
{
	if (op->verdict.outcome == OUTCOME_OK)
		vault_read_grant(&op->reply, vault_op(op)->answer.body);
	vault_explain_refusal(op, op_finish);
}

void vault_confirm(struct op *op)
{
	AUTO_JSON json_t *body = json_pack("{s:o}", "lease_id", json_text(op->call->lease_id));
	struct vault_request request = {
		.method = "PUT",
		.path = "sys/leases/lookup",
		.token = op->call->token,
		.body = body,
		.ask = VAULT_ASK_RENEW,
	};

	vault_ask(op, &request, on_confirmed);
}
