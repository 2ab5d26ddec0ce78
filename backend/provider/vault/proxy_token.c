/* A host without a credential, to which Vault Proxy or Vault Agent lends its own token. */
#include "backend/base/digest.h"
#include "backend/provider/vault/vault.h"

/*
 * Leases end with the proxy's token, so the engine must know one such token from the next. The
 * proxy withholds the token and its accessor, which leaves the time of its issue to name it by.
 */
static const char *name_token(struct remote_call *rc)
{
	const json_t *data = json_object_get(vault_call(rc)->answer.body, "data");
	AUTO_JSON json_t *marks = json_pack("[O?, O?]", json_object_get(data, "issue_time"),
					    json_object_get(data, "creation_time"));

	buf_truncate(&rc->credential.text, 0);
	buf_printf(&rc->credential.text, PROVIDER_STAND_IN "%s", digest_json(NULL, marks).hex);
	return buf_str(&rc->credential.text);
}

static void refuse_login(struct remote_call *rc)
{
	verdict_set(
		&rc->verdict, OUTCOME_DENIED,
		"no credential: set VAULT_TOKEN, run `vault login`, or add an auth block to the "
		"vault block");
	rc->verdict.reason = REASON_NO_CREDENTIAL;
	remote_finish(rc);
}

static void on_lent(struct remote_call *rc)
{
	if (rc->verdict.outcome == OUTCOME_BAD_TOKEN) {
		refuse_login(rc);
		return;
	}
	if (rc->verdict.outcome == OUTCOME_OK) {
		rc->reply.token = name_token(rc);
		rc->reply.supplied = true;
		vault_read_grant(&rc->reply, vault_call(rc)->answer.body);
	}
	remote_finish(rc);
}

void vault_login_by_proxy(struct remote_call *rc)
{
	if (rc->remote->cluster.sandboxed)
		refuse_login(rc);
	else
		vault_look_up(rc, NULL, on_lent);
}

static void on_lender_asked(struct remote_call *rc)
{
	if (rc->verdict.outcome == OUTCOME_BAD_TOKEN)
		rc->verdict.outcome = OUTCOME_GONE;
	if (rc->verdict.outcome != OUTCOME_OK)
		remote_finish(rc);
	else if (streq(name_token(rc), rc->call->token))
		vault_renew(rc);
	else
		remote_fail(rc, OUTCOME_FINAL, "the proxy has logged in again");
}

void vault_renew_proxys_token(struct remote_call *rc)
{
	vault_look_up(rc, NULL, on_lender_asked);
}
