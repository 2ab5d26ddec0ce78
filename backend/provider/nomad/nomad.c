/* The Nomad Variables provider: tokens, reads and lists. */
#include "backend/provider/nomad/nomad.h"

#include "backend/provider/credential.h"

/* Without a leader, Nomad holds a request for 5 s before it says so. */
#define REPEAT_AFTER (8 * SECOND)
#define TIMEOUT (30 * SECOND)
#define PROBE_TIMEOUT (10 * SECOND)
/* For a JWT that Nomad accepts, though by this host's clock it has ended. */
#define TTL_IN_DOUBT (30 * SECOND)

void nomad_prepare(struct cluster_request *request, char *target, const char *token, enum work work,
		   msec_t timeout_ms)
{
	cluster_request_reset(request);
	request->http = (struct http_request){ .method = "GET", .timeout_ms = timeout_ms };
	request->work = work;
	request->target = target;
	if (token && *token)
		request->headers[0] = xasprintf("X-Nomad-Token: %s", token);
}

static char *target_for(struct remote_call *rc, const struct query *query, const char *token)
{
	return nomad_target(query, &container_of(rc->remote, struct nomad, remote)->settings,
			    token);
}

static void ask(struct remote_call *rc, char *target, const char *token,
		void (*done)(struct cluster_request *, const struct http_response *))
{
	struct cluster *cluster = &rc->remote->cluster;
	enum work work = rc->call->op == CALL_PROBE ? WORK_OTHER : WORK_READ;

	nomad_prepare(&rc->request, target, token, work,
		      work == WORK_READ ? TIMEOUT : PROBE_TIMEOUT);
	rc->request.repeat_after_ms = REPEAT_AFTER;
	rc->request.done = done;
	cluster_send(&rc->request, cluster);
}

static void on_token_tried(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);

	json_decref(
		nomad_classify(&rc->verdict, QUERY_LIST, response, buf_str(&rc->credential.text)));
	if (!cluster_fail_over(request, response, &rc->verdict))
		rc->next(rc);
}

/* Lists are filtered, not refused, so this one fails only for a token that Nomad does not know. */
static void try_token(struct remote_call *rc, remote_step *next)
{
	const char *token = buf_str(&rc->credential.text);
	const struct query query = { .kind = QUERY_LIST, .path = "leasefs/token-check" };

	rc->next = next;
	ask(rc, target_for(rc, &query, token), token, on_token_tried);
}

static msec_t token_ttl(const char *token)
{
	AUTO_JSON json_t *claims = credential_jwt_claims(token);
	int64_t end = json_get_int(claims, "exp", 0);
	msec_t left;

	if (end <= 0)
		return 0;
	left = msec_min(end, NEVER / SECOND / 2) * SECOND - clock_wall();
	return left > 0 ? left : TTL_IN_DOUBT;
}

static void finish_login(struct remote_call *rc)
{
	if (rc->verdict.outcome == OUTCOME_OK) {
		rc->reply.token = buf_str(&rc->credential.text);
		rc->reply.supplied = true;
		rc->reply.ttl_ms = token_ttl(rc->reply.token);
	} else if (rc->verdict.outcome == OUTCOME_DENIED) {
		verdict_append(&rc->verdict,
			       "; the token has expired, was deleted or is not valid here");
		rc->verdict.reason = REASON_UNKNOWN_TOKEN;
	}
	remote_finish(rc);
}

static void on_token_read(struct remote_call *rc)
{
	if (rc->verdict.outcome != OUTCOME_OK)
		remote_finish(rc);
	else if (!credential_is_whole(buf_str(&rc->credential.text)))
		remote_fail(rc, OUTCOME_TRANSIENT, "%s is not a whole token",
			    rc->credential.source);
	else
		try_token(rc, finish_login);
}

static void login_token(struct remote_call *rc)
{
	remote_read_token(rc, on_token_read);
}

static void finish_refused(struct remote_call *rc)
{
	remote_fail(rc, OUTCOME_DENIED, "permission denied (403)%s",
		    rc->call->token && *rc->call->token ? "" : "; no token is configured");
}

static void on_successor_tried(struct remote_call *rc)
{
	if (rc->verdict.outcome == OUTCOME_OK)
		remote_fail(rc, OUTCOME_BAD_TOKEN,
			    "permission denied (403); the token has been replaced since");
	else
		finish_refused(rc);
}

/* A dead token and a denied one get the same 403. Only with a new token does a login help. */
static void on_token_reread(struct remote_call *rc)
{
	const char *token = buf_str(&rc->credential.text);

	if (rc->verdict.outcome == OUTCOME_OK && credential_is_whole(token) &&
	    !streq(token, rc->call->token))
		try_token(rc, on_successor_tried);
	else
		finish_refused(rc);
}

static void on_fetched(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);

	rc->reply.value =
		nomad_classify(&rc->verdict, rc->call->query->kind, response, rc->call->token);
	if (cluster_fail_over(request, response, &rc->verdict))
		return;
	if (rc->verdict.outcome == OUTCOME_DENIED && response->status == 403)
		remote_read_token(rc, on_token_reread);
	else
		remote_finish(rc);
}

static void fetch(struct remote_call *rc)
{
	const struct call *call = rc->call;
	char *target;

	if (remote_refuses_token(rc, call->token))
		return;
	if (call->query->kind == QUERY_WRITE)
		remote_fail(rc, OUTCOME_DENIED, "Variables can only be read and listed");
	else if ((target = target_for(rc, call->query, call->token)))
		ask(rc, target, call->token, on_fetched);
	else
		remote_fail(rc, OUTCOME_DENIED, BAD_PATH);
}

static void on_probed(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);

	nomad_classify_probe(&rc->verdict, response);
	if (cluster_fail_over(request, response, &rc->verdict))
		return;
	/* It was not answered, but other requests were. */
	if (rc->verdict.outcome == OUTCOME_TRANSIENT)
		rc->verdict.outcome = OUTCOME_OK;
	remote_finish(rc);
}

static void begin(struct remote_call *rc)
{
	switch (rc->call->op) {
	case CALL_LOGIN:
		remote_log_in(rc);
		break;
	case CALL_FETCH:
		fetch(rc);
		break;
	case CALL_PROBE:
		ask(rc, xstrdup("/v1/status/leader"), NULL, on_probed);
		break;
	case CALL_CONFIRM:
	case CALL_TOKEN_RENEW:
	case CALL_RENEW:
		remote_fail(rc, OUTCOME_FINAL, "Nomad has nothing to renew");
		break;
	case CALL_TOKEN_REVOKE:
	case CALL_REVOKE:
		remote_finish(rc);
	}
}

static void nomad_send(struct provider *provider, struct call *call)
{
	remote_start(provider, call, sizeof(struct remote_call), begin);
}

static void nomad_close(struct provider *provider)
{
	struct nomad *nomad = container_of(provider, struct nomad, remote.provider);

	remote_free(&nomad->remote);
	free(nomad);
}

static struct provider *nomad_open(json_t *server)
{
	static const struct provider_ops ops = {
		.send = nomad_send,
		.cancel = remote_cancel,
		.watch = nomad_watch,
		.unwatch = nomad_unwatch,
		.close = nomad_close,
	};
	struct nomad *nomad = NEW(struct nomad);

	remote_init(&nomad->remote, &ops, &nomad_type, server);
	settings_read(nomad_type.settings, server, &nomad->settings);
	return &nomad->remote.provider;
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

static const struct setting token_settings[] = { { "file", .type = SETTING_FILE }, { 0 } };

static const struct login_method logins[] = {
	{ "token", token_settings, login_token, .in_sandbox = true, .is_token = true,
	  .shorthand = "token_file" },
	{ 0 },
};

const struct provider_type nomad_type = {
	.name = "nomad",
	.title = "Nomad",
	.open = nomad_open,
	.logins = logins,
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
		"grant the token \"read\" on this path, in the variables block of its policy",
};
