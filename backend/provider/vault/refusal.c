/* A 403 may be the policy's doing or the token's, and only the second calls for a new login. */
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

static void on_looked_up(struct remote_call *rc)
{
	switch (vault_call(rc)->answer.refusal) {
	case VAULT_NOT_REFUSED:
		if (rc->verdict.outcome != OUTCOME_OK && rc->verdict.outcome != OUTCOME_OUTAGE)
			rc->verdict.outcome = OUTCOME_TRANSIENT;
		break;
	case VAULT_REFUSED_POLICY:
		/* Made with no_default_policy: it lives, but may not look at itself. */
		verdict_set(&rc->verdict, OUTCOME_OK, "%s", "");
		break;
	case VAULT_REFUSED_TOKEN:
	case VAULT_REFUSED_BARE:
		verdict_set(&rc->verdict, OUTCOME_BAD_TOKEN,
			    "the token has expired, was revoked or is not valid here (403)");
		rc->verdict.reason = REASON_UNKNOWN_TOKEN;
	}
	rc->next(rc);
}

void vault_look_up(struct remote_call *rc, const char *token, remote_step *answered)
{
	struct vault_request request = { .path = "auth/token/lookup-self", .token = token };

	rc->next = answered;
	vault_send_request(rc, &request, on_looked_up);
}

/* `finding` is a look-up's verdict. When that is OK, its cause tells of the token's policies. */
static void conclude(struct remote_call *rc, struct verdict finding)
{
	struct vault_call *own = vault_call(rc);

	if (finding.outcome == OUTCOME_OK) {
		rc->verdict = *own->refused;
		verdict_append(&rc->verdict, "%s", finding.cause);
		rc->verdict.reason = REASON_POLICY;
	} else {
		rc->verdict = finding;
	}
	own->explained(rc);
}

static void on_own_token_looked_up(struct remote_call *rc)
{
	const json_t *data = json_object_get(vault_call(rc)->answer.body, "data"), *policy;
	const char *const lists[] = { "policies", "identity_policies" };
	size_t index;

	for (size_t i = 0; i < ARRAY_LEN(lists) && rc->verdict.outcome == OUTCOME_OK; i++)
		json_array_foreach(json_object_get(data, lists[i]), index, policy)
			if (json_is_string(policy))
				verdict_append(&rc->verdict, "%s%s",
					       *rc->verdict.cause ? ", "
								  : "; the token's policies are ",
					       json_string_value(policy));
	remote_dismiss(rc, &rc->verdict);
	conclude(rc, rc->verdict);
}

static void look_up_own_token(struct remote_call *rc)
{
	AUTO_FREE char *topic = xasprintf("token %s", rc->call->token);

	if (rc->heard)
		conclude(rc, *rc->heard);
	else if (vault_call(rc)->refused_by_policy && rc->reply.uses_spent >= CALL_MOST_USES)
		conclude(rc, (struct verdict){ .outcome = OUTCOME_OK });
	else if (remote_lead(rc, topic, look_up_own_token))
		vault_look_up(rc, rc->call->token, on_own_token_looked_up);
}

static void on_successor_looked_up(struct remote_call *rc)
{
	if (rc->verdict.outcome != OUTCOME_OK) {
		look_up_own_token(rc);
		return;
	}
	verdict_set(&rc->verdict, OUTCOME_BAD_TOKEN, "%s; the token has been replaced since",
		    vault_call(rc)->refused->cause);
	vault_call(rc)->explained(rc);
}

void vault_ask_if_wrapper(struct remote_call *rc, remote_step *answered)
{
	AUTO_JSON json_t *body =
		json_pack("{s:o}", "token", json_text(buf_str(&rc->credential.text)));
	const struct vault_request request = {
		.method = "POST",
		.path = "sys/wrapping/lookup",
		.body = body,
		.hidden = body,
		.purpose = VAULT_TO_LOG_IN,
	};

	if (rc->remote->cluster.sandboxed) {
		verdict_set(&rc->verdict, OUTCOME_DENIED, "a sandbox's token is never unwrapped");
		answered(rc);
	} else {
		vault_send_request(rc, &request, answered);
	}
}

/* A proxy that bars the question, or an error of Vault's about the token, must stop no login. */
bool vault_is_no_wrapper(const struct verdict *verdict)
{
	if (verdict->outcome == OUTCOME_OUTAGE)
		return verdict->reason == REASON_STRANGER;
	return verdict->outcome != OUTCOME_OK && verdict->reason != REASON_THROTTLED &&
	       verdict->reason != REASON_TIMEOUT;
}

/* To look a wrapping token up would spend it. */
static void on_successor_examined(struct remote_call *rc)
{
	if (rc->verdict.outcome == OUTCOME_OK)
		on_successor_looked_up(rc);
	else if (vault_is_no_wrapper(&rc->verdict))
		vault_look_up(rc, buf_str(&rc->credential.text), on_successor_looked_up);
	else
		look_up_own_token(rc);
}

/* An operator may answer a refusal with a better token. Only one that works counts. */
static void on_token_reread(struct remote_call *rc)
{
	const char *token = buf_str(&rc->credential.text);

	if (rc->verdict.outcome == OUTCOME_OK && credential_is_token(token) &&
	    !streq(token, rc->call->token))
		vault_ask_if_wrapper(rc, on_successor_examined);
	else
		look_up_own_token(rc);
}

void vault_explain_refusal(struct remote_call *rc, remote_step *explained)
{
	struct vault_call *own = vault_call(rc);
	const struct call *call = rc->call;

	if (own->answer.refusal == VAULT_NOT_REFUSED) {
		explained(rc);
	} else if (!call->token || !*call->token) {
		verdict_append(&rc->verdict, "; no token or login is configured");
		explained(rc);
	} else if (own->answer.refusal == VAULT_REFUSED_TOKEN) {
		rc->verdict.outcome = OUTCOME_BAD_TOKEN;
		rc->verdict.reason = REASON_UNKNOWN_TOKEN;
		explained(rc);
	} else {
		free(own->refused);
		own->refused_by_policy = own->answer.refusal == VAULT_REFUSED_POLICY;
		own->refused = NEW(struct verdict);
		*own->refused = rc->verdict;
		own->explained = explained;
		free(rc->heard);
		rc->heard = NULL;
		if (call->op == CALL_FETCH && rc->login && rc->login->is_token)
			remote_read_token(rc, on_token_reread);
		else
			look_up_own_token(rc);
	}
}
