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

static void finish_renewal(struct remote_call *rc)
{
	if (rc->call->op == CALL_TOKEN_RENEW && rc->verdict.outcome == OUTCOME_BAD_TOKEN)
		rc->verdict.outcome = OUTCOME_GONE;
	else if (rc->call->op == CALL_TOKEN_RENEW && rc->verdict.outcome == OUTCOME_DENIED)
		rc->verdict.outcome = OUTCOME_FINAL;
	remote_finish(rc);
}

void vault_note_renewal(struct remote_call *rc)
{
	if (rc->verdict.outcome == OUTCOME_OK) {
		vault_read_grant(&rc->reply, vault_call(rc)->answer.body);
		/* To the caller a TTL of 0 would mean no end. */
		if (!rc->reply.ttl_ms)
			verdict_set(&rc->verdict, OUTCOME_FINAL, "no more time was granted");
	}
}

static void on_renewed(struct remote_call *rc)
{
	vault_note_renewal(rc);
	vault_explain_refusal(rc, finish_renewal);
}

/* The default policy allows a lease's renewal only with its id in the body. */
void vault_renew(struct remote_call *rc)
{
	AUTO_JSON json_t *body = vault_renewal_body(rc->call);
	struct vault_request request = {
		.method = "PUT",
		.path = rc->call->op == CALL_RENEW ? "sys/leases/renew" : "auth/token/renew-self",
		.token = rc->call->token,
		.body = body,
		.purpose = VAULT_TO_RENEW,
		.pace = rc->call->op == CALL_RENEW ? VAULT_RENEWAL : VAULT_QUICK,
	};

	if (rc->call->op == CALL_RENEW)
		json_object_set_new(body, "lease_id", json_text(rc->call->lease_id));
	vault_send_request(rc, &request, on_renewed);
}

static void ask_to_revoke(struct remote_call *rc, const char *path, json_t *body,
			  remote_step *answered)
{
	struct vault_request request = {
		.method = "PUT",
		.path = path,
		.token = rc->call->token,
		.body = body,
		.purpose = VAULT_TO_REVOKE,
		.pace = VAULT_RENEWAL,
		.on_itself = rc->call->op == CALL_TOKEN_REVOKE,
	};

	vault_send_request(rc, &request, answered);
}

static void finish_revocation(struct remote_call *rc)
{
	if (rc->call->op == CALL_TOKEN_REVOKE && rc->verdict.outcome == OUTCOME_BAD_TOKEN)
		rc->verdict.outcome = OUTCOME_OK;
	remote_finish(rc);
}

static void on_revoked(struct remote_call *rc)
{
	vault_explain_refusal(rc, finish_revocation);
}

static void revoke_in_body(struct remote_call *rc)
{
	AUTO_JSON json_t *body = json_pack("{s:o}", "lease_id", json_text(rc->call->lease_id));

	ask_to_revoke(rc, "sys/leases/revoke", body, on_revoked);
}

static void on_revoked_in_url(struct remote_call *rc)
{
	enum vault_refusal refusal = vault_call(rc)->answer.refusal;

	if (refusal == VAULT_REFUSED_POLICY || refusal == VAULT_REFUSED_BARE)
		revoke_in_body(rc);
	else
		on_revoked(rc);
}

/* Policies match the URL, so only this form lets a grant be limited to one role's leases. */
void vault_revoke_lease(struct remote_call *rc)
{
	const char *id = rc->call->lease_id;
	AUTO_BUF struct buf path = { 0 };

	if (!id || !http_path_is_plain(id)) {
		revoke_in_body(rc);
		return;
	}
	buf_add_str(&path, "sys/leases/revoke/");
	http_add_encoded(&path, id, strlen(id), "/");
	ask_to_revoke(rc, buf_str(&path), NULL, on_revoked_in_url);
}

void vault_revoke_token(struct remote_call *rc)
{
	ask_to_revoke(rc, "auth/token/revoke-self", NULL, on_revoked);
}

static void on_confirmed(struct remote_call *rc)
{
	if (rc->verdict.outcome == OUTCOME_OK)
		vault_read_grant(&rc->reply, vault_call(rc)->answer.body);
	vault_explain_refusal(rc, remote_finish);
}

void vault_confirm(struct remote_call *rc)
{
	AUTO_JSON json_t *body = json_pack("{s:o}", "lease_id", json_text(rc->call->lease_id));
	struct vault_request request = {
		.method = "PUT",
		.path = "sys/leases/lookup",
		.token = rc->call->token,
		.body = body,
		.purpose = VAULT_TO_RENEW,
	};

	vault_send_request(rc, &request, on_confirmed);
}
