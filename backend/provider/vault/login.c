/* The auth methods. Adding one is a function, its settings and a row. */
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

#define AUTH(member, type) SETTING(struct vault_auth, member, type)
#define MOUNT AUTH(mount, SETTING_SERVER_PATH)
#define KUBERNETES_TOKEN "/var/run/secrets/kubernetes.io/serviceaccount/token"

static void on_token_looked_up(struct remote_call *rc)
{
	const json_t *data = json_object_get(vault_call(rc)->answer.body, "data");

	if (json_get_int(data, "num_uses", 0) < 0) {
		verdict_set(&rc->verdict, OUTCOME_DENIED, "the token has no uses left");
	} else if (rc->verdict.outcome == OUTCOME_OK) {
		rc->reply.token = buf_str(&rc->credential.text);
		rc->reply.supplied = true;
		vault_read_grant(&rc->reply, vault_call(rc)->answer.body);
	} else if (rc->verdict.outcome == OUTCOME_BAD_TOKEN) {
		/* A token has no shape by which to tell that only half of it is there yet. */
		rc->verdict.outcome = rc->credential.recent ? OUTCOME_TRANSIENT : OUTCOME_DENIED;
	}
	remote_finish(rc);
}

static void keep_token(struct remote_call *rc)
{
	rc->reply.token = rc->call->token;
	rc->reply.supplied = true;
	remote_finish(rc);
}

void vault_take_token(struct remote_call *rc)
{
	const char *token = buf_str(&rc->credential.text);

	if (rc->verdict.outcome != OUTCOME_OK)
		remote_finish(rc);
	else if (streq(token, rc->call->token))
		keep_token(rc);
	else if (!remote_refuses_token(rc, token))
		vault_look_up(rc, token, on_token_looked_up);
}

static void login_token(struct remote_call *rc)
{
	if (remote_has_token(rc))
		remote_read_token(rc, vault_take_wrapped_token);
	else
		vault_login_by_proxy(rc);
}

static void on_jwt_read(struct remote_call *rc)
{
	const char *text = buf_str(&rc->credential.text);
	AUTO_JSON json_t *claims = credential_jwt_claims(text);
	AUTO_JSON json_t *body = json_pack("{s:s*}", "role", vault_call(rc)->auth.role);
	AUTO_JSON json_t *jwt = json_text(text);

	json_object_set(body, "jwt", jwt);
	if (rc->verdict.outcome != OUTCOME_OK)
		remote_finish(rc);
	else if (!claims)
		remote_fail(rc, OUTCOME_TRANSIENT, "%s is not a whole JWT", rc->credential.source);
	else
		vault_post_login(rc, body, jwt, VAULT_LOGIN, remote_finish);
}

static void login_jwt(struct remote_call *rc)
{
	remote_read_token(rc, on_jwt_read);
}

static void login_cert(struct remote_call *rc)
{
	AUTO_JSON json_t *body = json_pack("{s:s*}", "name", vault_call(rc)->auth.name);

	if (rc->remote->cluster.tls.client_cert)
		vault_post_login(rc, body, NULL, VAULT_LOGIN, remote_finish);
	else
		remote_fail(rc, OUTCOME_DENIED, "it needs client_cert and client_key");
}

static const struct setting token_settings[] = {
	{ AUTH(file, SETTING_FILE) },
	{ MOUNT },
	{ 0 },
};

static const struct setting approle_settings[] = {
	{ AUTH(role_id_file, SETTING_FILE), .required = true },
	{ AUTH(secret_id_file, SETTING_FILE) },
	{ AUTH(secret_id_wrapped, SETTING_BOOL), .needs = "secret_id_file" },
	{ MOUNT },
	{ 0 },
};

static const struct setting jwt_settings[] = {
	{ AUTH(role, SETTING_NAME) },
	{ AUTH(file, SETTING_FILE), .required = true },
	{ MOUNT },
	{ 0 },
};

static const struct setting kubernetes_settings[] = {
	{ AUTH(role, SETTING_NAME), .required = true },
	{ AUTH(file, SETTING_FILE), .fallback = KUBERNETES_TOKEN },
	{ MOUNT },
	{ 0 },
};

static const struct setting cert_settings[] = {
	{ AUTH(name, SETTING_NAME) },
	{ MOUNT },
	{ 0 },
};

static const struct setting aws_settings[] = {
	{ AUTH(role, SETTING_NAME) },
	{ AUTH(region, SETTING_NAME) },
	{ AUTH(header_value, SETTING_NAME) },
	{ MOUNT },
	{ 0 },
};

const struct login_method vault_logins[] = {
	{ "token", token_settings, login_token, .in_sandbox = true, .is_token = true },
	{ "approle", approle_settings, vault_login_approle, .in_sandbox = false,
	  .keeps_state = true },
	{ "jwt", jwt_settings, login_jwt, .in_sandbox = true },
	{ "kubernetes", kubernetes_settings, login_jwt, .in_sandbox = true },
	{ "cert", cert_settings, login_cert, .in_sandbox = false, .needs_client_cert = true },
	{ "aws", aws_settings, vault_login_aws, .in_sandbox = false,
	  .file_variables = aws_file_variables },
	{ 0 },
};
