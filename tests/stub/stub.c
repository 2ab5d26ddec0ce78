/*
 * The least that a provider needs. A secret is a JSON file under /secrets/SHELF/ on a web server
 * with basic authentication. The login "metadata" gets its token from another host.
 */
#include "backend/provider/remote.h"

extern const struct provider_type stub_type;

struct stub {
	struct remote remote;
	const char *shelf;
};

struct metadata_auth {
	const char *url;
};

static void on_response(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);
	int status = response->status;

	if (!verdict_from_transport(&rc->verdict, response))
		verdict_set(&rc->verdict,
			    status == 200   ? OUTCOME_OK
			    : status == 404 ? OUTCOME_MISSING
					    : OUTCOME_DENIED,
			    "the stub says %d", status);
	if (cluster_fail_over(request, response, &rc->verdict))
		return;
	rc->reply.value = json_pack("{s:o}", "data", http_json(response));
	remote_finish(rc);
}

static void get(struct remote_call *rc, char *target)
{
	rc->request.http = (struct http_request){ .method = "GET", .timeout_ms = 10 * SECOND };
	rc->request.target = target;
	if (rc->call->token)
		rc->request.headers[0] = xasprintf("Authorization: Basic %s", rc->call->token);
	rc->request.done = on_response;
	cluster_send(&rc->request, &rc->remote->cluster);
}

static void finish_login(struct remote_call *rc)
{
	rc->reply.token = buf_str(&rc->credential.text);
	rc->reply.supplied = true;
	remote_finish(rc);
}

static void login_token(struct remote_call *rc)
{
	remote_read_token(rc, finish_login);
}

static void on_metadata(struct remote_call *rc, const struct http_response *response)
{
	if (rc->verdict.outcome == OUTCOME_OK)
		remote_read_credential(rc, NULL, buf_str(&response->body), finish_login);
	else
		remote_finish(rc);
}

static void login_metadata(struct remote_call *rc)
{
	struct http_request request = { "GET", .target = "/token", .timeout_ms = 10 * SECOND };
	struct metadata_auth auth;

	settings_read(rc->login->settings, rc->call->auth, &auth);
	request.address = auth.url;
	remote_ask_other_host(rc, &request, on_metadata);
}

static void begin(struct remote_call *rc)
{
	const char *shelf = container_of(rc->remote, struct stub, remote)->shelf;

	if (rc->call->op == CALL_LOGIN)
		remote_log_in(rc);
	else if (rc->call->op == CALL_PROBE)
		get(rc, xstrdup("/health"));
	else if (rc->call->op != CALL_FETCH)
		remote_finish(rc);
	else if (!remote_refuses_token(rc, rc->call->token))
		get(rc, xasprintf("/secrets/%s/%s", shelf ? shelf : "main", rc->call->query->path));
}

static void stub_send(struct provider *provider, struct call *call)
{
	remote_start(provider, call, sizeof(struct remote_call), begin);
}

static void stub_close(struct provider *provider)
{
	struct stub *stub = container_of(provider, struct stub, remote.provider);

	remote_free(&stub->remote);
	free(stub);
}

static struct provider *stub_open(json_t *server)
{
	static const struct provider_ops ops = { stub_send, remote_cancel, .close = stub_close };
	struct stub *stub = NEW(struct stub);

	remote_init(&stub->remote, &ops, &stub_type, server);
	settings_read(stub_type.settings, server, stub);
	return &stub->remote.provider;
}

static const struct setting settings[] = { { SETTING(struct stub, shelf, SETTING_NAME) }, { 0 } };
static const struct setting token_settings[] = { { "file", .type = SETTING_FILE }, { 0 } };
static const struct setting metadata_settings[] = {
	{ SETTING(struct metadata_auth, url, SETTING_NAME), .required = true },
	{ 0 },
};

static const struct login_method logins[] = {
	{ "token", token_settings, login_token, .in_sandbox = true, .is_token = true },
	{ "metadata", metadata_settings, login_metadata, .in_sandbox = false },
	{ 0 },
};

const struct provider_type stub_type = {
	.name = "stub",
	.title = "the stub",
	.open = stub_open,
	.logins = logins,
	.address_variable = "STUB_HTTP_ADDR",
	.token_variable = "STUB_HTTP_TOKEN",
	.settings = settings,
	.variables = (const struct provider_variable[]){ { "STUB_SHELF", "shelf" }, { 0 } },
	.secret_variables = (const char *const[]){ "STUB_KEY_*", NULL },
	.hints.create = "stub put",
	.hints.remedies[REASON_NO_CONNECTION] = "start the stub",
};
