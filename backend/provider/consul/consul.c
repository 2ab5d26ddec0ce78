/* The provider of Consul's keys and services. */
#include "backend/provider/blocking.h"
#include "backend/provider/consul/reply.h"

static struct consul_settings settings_of(const json_t *server)
{
	struct consul_settings settings;

	settings_read(consul_type.settings, server, &settings);
	return settings;
}

static char *target(const struct query *query, const json_t *server, const char *token UNUSED)
{
	struct consul_settings settings = settings_of(server);

	return consul_target(query, &settings);
}

static void on_rights(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);
	struct verdict verdict;

	consul_classify_rights(&verdict, rc->call->query, response, rc->call->token);
	if (cluster_fail_over(request, response, &verdict))
		return;
	if (verdict.outcome != OUTCOME_OK) {
		rc->verdict = verdict;
		json_decref(rc->reply.value);
		rc->reply.value = NULL;
	}
	remote_finish(rc);
}

static void confirm_if_empty(struct remote_call *rc)
{
	struct consul_settings settings = settings_of(rc->remote->cluster.server);
	char *where, *body;

	if (consul_doubt(rc->call->query, &settings, &rc->verdict, rc->reply.value, &where, &body))
		blocking_ask(rc, where, body, rc->call->token, on_rights);
	else
		remote_finish(rc);
}

static struct provider *consul_open(json_t *server)
{
	static const struct dialect dialect = {
		.type = &consul_type,
		.token_header = "X-Consul-Token",
		.index_header = "X-Consul-Index",
		.target = target,
		.classify = consul_classify,
		.errors = consul_errors,
		.token_check = { .kind = QUERY_DISCOVER, .path = "leasefs-token-check" },
		.fetched = confirm_if_empty,
	};

	return blocking_open(&dialect, server);
}

static const struct setting settings[] = {
	{ SETTING(struct consul_settings, datacenter, SETTING_NAME),
	  .what = "a server's datacenter" },
	{ SETTING(struct consul_settings, namespace, SETTING_NAMESPACE),
	  .what = "a server's namespace" },
	{ SETTING(struct consul_settings, partition, SETTING_NAMESPACE),
	  .what = "a server's partition" },
	{ 0 },
};

static const struct provider_variable variables[] = {
	{ "CONSUL_NAMESPACE", "namespace" },
	{ "CONSUL_PARTITION", "partition" },
	{ "CONSUL_CACERT", "ca_cert" },
	{ "CONSUL_CAPATH", "ca_path" },
	{ "CONSUL_CLIENT_CERT", "client_cert" },
	{ "CONSUL_CLIENT_KEY", "client_key" },
	{ "CONSUL_TLS_SERVER_NAME", "tls_server_name" },
	{ 0 },
};

const struct provider_type consul_type = {
	.name = "consul",
	.title = "Consul",
	.open = consul_open,
	.logins = blocking_logins,
	.address_variable = "CONSUL_HTTP_ADDR",
	.token_variable = "CONSUL_HTTP_TOKEN",
	.token_file_variable = "CONSUL_HTTP_TOKEN_FILE",
	.tls_variable = "CONSUL_HTTP_SSL",
	.verify_variable = "CONSUL_HTTP_SSL_VERIFY",
	.shares_variables = true,
	.anonymous_token = "anonymous",
	.default_address = "http://127.0.0.1:8500",
	.settings = settings,
	.variables = variables,
	.exact_paths = true,
	.no_writes = "a Consul key",
	/* With the watches, under the 100 connections that any Consul allows one address. */
	.most_calls = 4,
	.hints.create = "consul kv put",
	.hints.denied = "grant the token \"read\" on the key's prefix, or on the service and on "
			"node_prefix \"\"",
};
