/* The Vault and OpenBao provider: its description, the start of each call, and the probe. */
#include "backend/provider/vault/vault.h"

static void on_leader_probed(struct remote_call *rc)
{
	if (rc->verdict.outcome != OUTCOME_OUTAGE)
		rc->verdict = (struct verdict){ .outcome = OUTCOME_OK };
	remote_finish(rc);
}

/* A standby looks the same with or without a leader, so it is asked something it must forward. */
static void on_health(struct remote_call *rc)
{
	struct vault_request request = { .path = "sys/internal/ui/mounts", .pace = VAULT_PROBE };

	if (rc->verdict.outcome == OUTCOME_TRANSIENT)
		vault_send_request(rc, &request, on_leader_probed);
	else
		remote_finish(rc);
}

static void probe(struct remote_call *rc)
{
	struct vault_request request = {
		.path = "sys/health",
		.purpose = VAULT_TO_PROBE,
		.pace = VAULT_PROBE,
	};

	vault_send_request(rc, &request, on_health);
}

static void begin(struct remote_call *rc)
{
	static remote_step *const first_steps[] = {
		[CALL_LOGIN] = remote_log_in, [CALL_TOKEN_RENEW] = vault_renew,
		[CALL_FETCH] = vault_fetch,   [CALL_TOKEN_REVOKE] = vault_revoke_token,
		[CALL_RENEW] = vault_renew,   [CALL_REVOKE] = vault_revoke_lease,
		[CALL_PROBE] = probe,         [CALL_CONFIRM] = vault_confirm,
	};
	const struct call *call = rc->call;

	if (rc->login)
		settings_read(rc->login->settings, call->auth, &vault_call(rc)->auth);
	if (call->op != CALL_LOGIN && call->op != CALL_PROBE &&
	    remote_refuses_token(rc, call->token))
		return;
	if (call->lease_id && json_object_get(call->value, "auth"))
		vault_act_on_child(rc);
	else if (call->op == CALL_TOKEN_RENEW && remote_token_stands_in(rc, call->token))
		vault_renew_proxys_token(rc);
	else
		first_steps[call->op](rc);
}

static void release(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);

	json_decref(own->answer.body);
	json_decref(own->question.hidden);
	free(own->question.sent);
	vault_route_free(&own->route);
	free(own->doubted);
	free(own->refused);
	shared_file_release(own->refusals_file);
	free(own->role_id);
	free(own->secret_id);
}

static void vault_send(struct provider *provider, struct call *call)
{
	remote_start(provider, call, sizeof(struct vault_call), begin)->release = release;
}

static void vault_close(struct provider *provider)
{
	struct vault *vault = container_of(provider, struct vault, remote.provider);

	vault_gate_free(vault);
	remote_free(&vault->remote);
	map_clear(&vault->mounts, free);
	json_decref(vault->unwrapped);
	free(vault);
}

static struct provider *vault_open(json_t *server)
{
	static const struct provider_ops ops = {
		.send = vault_send,
		.cancel = remote_cancel,
		.close = vault_close,
	};
	struct vault *vault = NEW(struct vault);

	remote_init(&vault->remote, &ops, &vault_type, server);
	settings_read(vault_type.settings, server, vault);
	vault_gate_init(vault);
	vault->unwrapped = json_object();
	return &vault->remote.provider;
}

static struct lifetime minted_lifetime(const struct query *query, const json_t *value)
{
	bool rotates;
	struct lifetime lifetime = vault_lifetime(query, value, &rotates);

	return rotates ? (struct lifetime){ 0 } : lifetime;
}

static const struct setting settings[] = {
	{ SETTING(struct vault, namespace, SETTING_NAMESPACE), .what = "a server's namespace" },
	{ 0 },
};

static const struct provider_variable variables[] = {
	{ "VAULT_AGENT_ADDR", "addresses" },
	{ "VAULT_NAMESPACE", "namespace" },
	{ "VAULT_CACERT", "ca_cert" },
	{ "VAULT_CAPATH", "ca_path" },
	{ "VAULT_CACERT_BYTES", "ca_cert_bytes" },
	{ "VAULT_CLIENT_CERT", "client_cert" },
	{ "VAULT_CLIENT_KEY", "client_key" },
	{ "VAULT_TLS_SERVER_NAME", "tls_server_name" },
	{ "VAULT_SKIP_VERIFY", "tls_skip_verify" },
	{ 0 },
};

static const char new_secret_id[] = "check role_id_file, and make a new secret ID: "
				    "vault write -f auth/approle/role/ROLE/secret-id";

const struct provider_type vault_type = {
	.name = "vault",
	.title = "Vault",
	.open = vault_open,
	.logins = vault_logins,
	.address_variable = "VAULT_ADDR",
	.token_variable = "VAULT_TOKEN",
	.settings = settings,
	.variables = variables,
	.secret_variables = (const char *const[]){ "VAULT_MFA", NULL },
	.variable_alias = "BAO",
	.token_file_variable = "BAO_TOKEN_PATH",
	.home_token_file = ".vault-token",
	.always_logs_in = true,
	.is_default = true,
	.lifetime = minted_lifetime,
	.hints.create = "vault kv put",
	.hints.denied = "give the token the policy below",
	.hints.own_login = "auth \"jwt\" { role = … file = … }",
	.hints.remedies[REASON_SEALED] = "unseal it: vault operator unseal",
	.hints.remedies[REASON_NOT_INITIALISED] = "initialise it: vault operator init",
	.hints.remedies[REASON_LOCKED_OUT] =
		"check the auth block's mount; `vault read sys/locked-users` lists lockouts",
	.hints.remedies[REASON_WRONG_CREDENTIAL] = new_secret_id,
};
