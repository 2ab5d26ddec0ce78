/* A 403 may be the policy's doing or the token's, and only the second calls for a new login. */
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

static void on_looked_up(struct op *op)
{
	switch (vault_op(op)->answer.refusal) {
	case VAULT_NOT_REFUSED:
		if (op->verdict.outcome != OUTCOME_OK && op->verdict.outcome != OUTCOME_OUTAGE)
			op->verdict.outcome = OUTCOME_TRANSIENT;
		break;
	case VAULT_REFUSED_POLICY:
		/* Made with no_default_policy: it lives, but may not look at itself. */
		verdict_set(&op->verdict, OUTCOME_OK, "%s", "");
		break;
	case VAULT_REFUSED_TOKEN:
	case VAULT_REFUSED_BARE:
		verdict_set(&op->verdict, OUTCOME_BAD_TOKEN,
			    "the token has expired, was revoked or is not valid here (403)");
		op->verdict.reason = REASON_UNKNOWN_TOKEN;
	}
	op->next(op);
}

void vault_look_up(struct op *op, const char *token, op_step *answered)
{
	struct vault_request request = { .path = "auth/token/lookup-self", .token = token };

	op->next = answered;
	vault_ask(op, &request, on_looked_up);
}

/* `finding` is a look-up's verdict. When that is OK, its cause tells of the token's policies. */
static void conclude(struct op *op, struct verdict finding)
{
	struct vault_op *own = vault_op(op);

	if (finding.outcome == OUTCOME_OK) {
		op->verdict = *own->refused;
		verdict_append(&op->verdict, "%s", finding.cause);
		op->verdict.reason = REASON_POLICY;
	} else {
		op->verdict = finding;
	}
	own->explained(op);
}

static void on_own_token_looked_up(struct op *op)
{
	const json_t *data = json_object_get(vault_op(op)->answer.body, "data"), *policy;
	const char *const lists[] = { "policies", "identity_policies" };
	size_t index;

	for (size_t i = 0; i < ARRAY_LEN(lists) && op->verdict.outcome == OUTCOME_OK; i++)
		json_array_foreach(json_object_get(data, lists[i]), index, policy)
			if (json_is_string(policy))
				verdict_append(&op->verdict, "%s%s",
					       *op->verdict.cause ? ", "
								  : "; the token's policies are ",
					       json_string_value(policy));
	op_dismiss(op, &op->verdict);
	conclude(op, op->verdict);
}

static void look_up_own_token(struct op *op)
{
	AUTO_FREE char *topic = xasprintf("token %s", op->call->token);

	if (op->heard)
		conclude(op, *op->heard);
	else if (vault_op(op)->refused_by_policy && op->reply.uses_spent >= CALL_MOST_USES)
		conclude(op, (struct verdict){ .outcome = OUTCOME_OK });
	else if (op_lead(op, topic, look_up_own_token))
		vault_look_up(op, op->call->token, on_own_token_looked_up);
}

static void on_successor_looked_up(struct op *op)
{
	if (op->verdict.outcome != OUTCOME_OK) {
		look_up_own_token(op);
		return;
	}
	verdict_set(&op->verdict, OUTCOME_BAD_TOKEN, "%s; the token has been replaced since",
		    vault_op(op)->refused->cause);
	vault_op(op)->explained(op);
}

/* An operator may answer a refusal with a better token. Only one that works counts. */
static void on_token_reread(struct op *op)
{
	const char *token = buf_str(&op->credential.text);

	if (op->verdict.outcome == OUTCOME_OK && credential_is_token(token) &&
	    !streq(token, op->call->token))
		vault_look_up(op, token, on_successor_looked_up);
	else
		look_up_own_token(op);
}

void vault_explain_refusal(struct op *op, op_step *explained)
{
	struct vault_op *own = vault_op(op);
	const struct call *call = op->call;

	if (own->answer.refusal == VAULT_NOT_REFUSED) {
		explained(op);
	} else if (!call->token || !*call->token) {
		verdict_append(&op->verdict, "; no token or login is configured");
		explained(op);
	} else if (own->answer.refusal == VAULT_REFUSED_TOKEN) {
		op->verdict.outcome = OUTCOME_BAD_TOKEN;
		op->verdict.reason = REASON_UNKNOWN_TOKEN;
		explained(op);
	} else {
		free(own->refused);
		own->refused_by_policy = own->answer.refusal == VAULT_REFUSED_POLICY;
		own->refused = NEW(struct verdict);
		*own->refused = op->verdict;
		own->explained = explained;
		free(op->heard);
		op->heard = NULL;
		if (call->op == CALL_FETCH && streq(json_get_str(call->auth, "method"), "token"))
			op_read_token(op, on_token_reread);
		else
			look_up_own_token(op);
	}
}
