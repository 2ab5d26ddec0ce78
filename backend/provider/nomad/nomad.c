/* The provider of Nomad's Variables and services. */
#include "backend/provider/nomad/nomad.h"

static char *target(const struct query *query, const json_t *server, const char *token)
{
	struct nomad_settings settings;

	settings_read(nomad_type.settings, server, &settings);
	return nomad_target(query, &settings, token);
}

const struct dialect nomad_dialect = {
	.type = &nomad_type,
	.token_header = "X-Nomad-Token",
	.index_header = "X-Nomad-Index",
	.target = target,
	.classify = nomad_classify,
	.errors = nomad_errors,
	.token_check = { .kind = QUERY_LIST, .path = "leasefs/token-check" },
};

static struct provider *nomad_open(json_t *server)
{
	return blocking_open(&nomad_dialect, server);
}

static const struct setting settings[] = {
	{ SETTING(struct nomad_settings, region, SETTING_NAME), .what = "a server's region" },
	{ SETTING(struct nomad_settings, namespace, SETTING_NAMESPACE),
	  .what = "a server's namespace" },
	{ 0 },
};

static const struct provider_variable variables[] = {
	{ "NOMAD_NAMESPACE", "namespace" },
	{ "NOMAD_REGION", "region" },
	{ "NOMAD_CACERT", "ca_cert" },
	{ "NOMAD_CAPATH", "ca_path" },
	{ "NOMAD_CLIENT_CERT", "client_cert" },
	{ "NOMAD_CLIENT_KEY", "client_key" },
	{ "NOMAD_TLS_SERVER_NAME", "tls_server_name" },
	{ "NOMAD_SKIP_VERIFY", "tls_skip_verify" },
	{ 0 },
};

const struct provider_type nomad_type = {
	.name = "nomad",
	.title = "Nomad",
	.open = nomad_open,
	.logins = blocking_logins,
	.address_variable = "NOMAD_ADDR",
	.token_variable = "NOMAD_TOKEN",
	.default_address = "http://127.0.0.1:4646",
	.settings = settings,
	.variables = variables,
	/* NOMAD_TOKEN_name holds a named workload identity. */
	.secret_variables = (const char *const[]){ "NOMAD_TOKEN_*", "NOMAD_HTTP_AUTH", NULL },
	.exact_paths = true,
	.no_writes = "a Nomad Variable",
	/* With the watches, well under the 100 connections that Nomad allows one address. */
	.most_calls = 4,
	.hints.create = "nomad var put",
	.hints.denied =
		"grant the token \"read\" on this path, in the variables block of its policy; "
		"for a service, \"read-job\" in its namespace",
};
