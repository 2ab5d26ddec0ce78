/*
 * A token that was fetched as a secret. It is asked to act on itself, which Vault's default policy
 * allows; failing that, the login acts on its accessor.
 */
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

static const struct {
	const char *method, *on_itself, *on_accessor;
	enum vault_ask ask;
} deeds[] = {
	[CALL_RENEW] = { "PUT", "auth/token/renew-self", "auth/token/renew-accessor",
			 VAULT_ASK_RENEW },
	[CALL_REVOKE] = { "PUT", "auth/token/revoke-self", "auth/token/revoke-accessor",
			  VAULT_ASK_REVOKE },
	[CALL_CONFIRM] = { "GET", "auth/token/lookup-self", "auth/token/lookup-accessor",
			   VAULT_ASK_RENEW },
};

static const json_t *child_of(const struct op *op)
{
	return json_object_get(op->call->value, "auth");
}

static void conclude(struct op *op)
{
	enum call_op deed = op->call->op;
	enum vault_refusal refusal = vault_op(op)->refusal_to_child;

	if (op->verdict.outcome == OUTCOME_DENIED &&
	    (refusal == VAULT_REFUSED_TOKEN || refusal == VAULT_REFUSED_BARE))
		verdict_set(&op->verdict, deed == CALL_REVOKE ? OUTCOME_OK : OUTCOME_GONE,
			    "the token has expired or was revoked (403)");
	else if (op->verdict.outcome == OUTCOME_DENIED && deed == CALL_RENEW)
		op->verdict.outcome = OUTCOME_FINAL;
	else if (deed == CALL_RENEW)
		vault_note_renewal(op);
	else if (op->verdict.outcome == OUTCOME_OK)
		vault_read_grant(&op->reply, vault_op(op)->answer.body);
	op_finish(op);
}

static void ask(struct op *op, bool on_itself, op_step *answered)
{
	const struct call *call = op->call;
	AUTO_JSON json_t *body = call->op == CALL_RENEW ? vault_renewal_body(call) : json_object();
	struct vault_request request = {
		.method = on_itself ? deeds[call->op].method : "PUT",
		.path = on_itself ? deeds[call->op].on_itself : deeds[call->op].on_accessor,
		.token = on_itself ? json_get_str(child_of(op), "client_token") : call->token,
		.ask = deeds[call->op].ask,
		.pace = VAULT_RENEWAL,
		.on_itself = on_itself,
	};

	if (!on_itself)
		json_object_set(body, "accessor", json_object_get(child_of(op), "accessor"));
	request.body = request.hidden = json_object_size(body) ? body : NULL;
	vault_ask(op, &request, answered);
}

/* OpenBao says no more of a dead token than of one that is bound to another network. */
static void on_child_answered(struct op *op)
{
	struct vault_op *own = vault_op(op);
	const char *accessor = json_get_str(child_of(op), "accessor");

	own->refusal_to_child = own->answer.refusal;
	if (op->verdict.outcome == OUTCOME_DENIED && own->answer.refusal != VAULT_REFUSED_TOKEN &&
	    accessor && *accessor)
		ask(op, false, conclude);
	else
		conclude(op);
}

void vault_tend_child(struct op *op)
{
	const char *token = json_get_str(child_of(op), "client_token");
	/* A token's uses are for its task to spend. */
	bool spare_it = op->call->op != CALL_REVOKE && json_get_int(child_of(op), "num_uses", 0);

	if (token && credential_is_token(token) && !spare_it)
		ask(op, true, on_child_answered);
	else
		ask(op, false, conclude);
}
