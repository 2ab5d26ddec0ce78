/*
 * A token that was fetched as a secret. It is asked to act on itself, which Vault's default policy
 * allows; failing that, the login acts on its accessor.
 */
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

static const struct {
	const char *method, *on_itself, *on_accessor;
	enum vault_purpose purpose;
} actions[] = {
	[CALL_RENEW] = { "PUT", "auth/token/renew-self", "auth/token/renew-accessor",
			 VAULT_TO_RENEW },
	[CALL_REVOKE] = { "PUT", "auth/token/revoke-self", "auth/token/revoke-accessor",
			  VAULT_TO_REVOKE },
	[CALL_CONFIRM] = { "GET", "auth/token/lookup-self", "auth/token/lookup-accessor",
			   VAULT_TO_RENEW },
};

static const json_t *child_of(const struct remote_call *rc)
{
	return json_object_get(rc->call->value, "auth");
}

static void conclude(struct remote_call *rc)
{
	enum call_op action = rc->call->op;
	enum vault_refusal refusal = vault_call(rc)->refusal_to_child;

	if (rc->verdict.outcome == OUTCOME_DENIED && vault_token_may_be_unknown(refusal))
		verdict_set(&rc->verdict, action == CALL_REVOKE ? OUTCOME_OK : OUTCOME_GONE,
			    "the token has expired or was revoked (403)");
	else if (rc->verdict.outcome == OUTCOME_DENIED && action == CALL_RENEW)
		rc->verdict.outcome = OUTCOME_FINAL;
	else if (action == CALL_RENEW)
		vault_note_renewal(rc);
	else if (rc->verdict.outcome == OUTCOME_OK)
		vault_read_grant(&rc->reply, vault_call(rc)->answer.body);
	remote_finish(rc);
}

static void ask(struct remote_call *rc, bool on_itself, remote_step *answered)
{
	const struct call *call = rc->call;
	AUTO_JSON json_t *body = call->op == CALL_RENEW ? vault_renewal_body(call) : json_object();
	struct vault_request request = {
		.method = on_itself ? actions[call->op].method : "PUT",
		.path = on_itself ? actions[call->op].on_itself : actions[call->op].on_accessor,
		.token = on_itself ? json_get_str(child_of(rc), "client_token") : call->token,
		.purpose = actions[call->op].purpose,
		.pace = VAULT_RENEWAL,
		.on_itself = on_itself,
	};

	if (!on_itself)
		json_object_set(body, "accessor", json_object_get(child_of(rc), "accessor"));
	request.body = request.hidden = json_object_size(body) ? body : NULL;
	vault_send_request(rc, &request, answered);
}

/* OpenBao says no more of a dead token than of one that is bound to another network. */
static void on_child_answered(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);
	const char *accessor = json_get_str(child_of(rc), "accessor");

	own->refusal_to_child = own->answer.refusal;
	if (rc->verdict.outcome == OUTCOME_DENIED && own->answer.refusal != VAULT_REFUSED_TOKEN &&
	    accessor && *accessor)
		ask(rc, false, conclude);
	else
		conclude(rc);
}

void vault_act_on_child(struct remote_call *rc)
{
	const char *token = json_get_str(child_of(rc), "client_token");
	/* A token's uses are for its task to spend. */
	bool spare_it = rc->call->op != CALL_REVOKE && json_get_int(child_of(rc), "num_uses", 0);

	if (token && credential_is_token(token) && !spare_it)
		ask(rc, true, on_child_answered);
	else
		ask(rc, false, conclude);
}
