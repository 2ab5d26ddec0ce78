#include "backend/provider/blocking.h"

#include "backend/provider/credential.h"

/* Without a leader, Nomad holds a request for 5 s before it says so, and Consul for 7. */
#define REPEAT_AFTER (8 * SECOND)
#define TIMEOUT (30 * SECOND)
#define PROBE_TIMEOUT (10 * SECOND)
/* For a JWT that the server accepts, though by this host's clock it has ended. */
#define TTL_IN_DOUBT (30 * SECOND)

static const struct dialect *dialect_of(const struct remote_call *rc)
{
	return container_of(rc->remote, struct blocking, remote)->dialect;
}

void blocking_prepare(const struct dialect *dialect, struct cluster_request *request, char *target,
		      const char *token, enum work work, msec_t timeout_ms)
{
	cluster_request_reset(request);
	request->http = (struct http_request){ .method = "GET", .timeout_ms = timeout_ms };
	request->work = work;
	request->target = target;
	if (token && *token)
		request->headers[0] = xasprintf("%s: %s", dialect->token_header, token);
}

static char *target_for(struct remote_call *rc, const struct query *query, const char *token)
{
	return dialect_of(rc)->target(query, rc->remote->cluster.server, token);
}

void blocking_ask(struct remote_call *rc, char *target, char *body, const char *token,
		  void (*done)(struct cluster_request *, const struct http_response *))
{
	enum work work = rc->call->op == CALL_PROBE ? WORK_OTHER : WORK_READ;

	blocking_prepare(dialect_of(rc), &rc->request, target, token, work,
			 work == WORK_READ ? TIMEOUT : PROBE_TIMEOUT);
	if (body)
		rc->request.http.method = "POST";
	rc->request.body = body;
	rc->request.repeat_after_ms = REPEAT_AFTER;
	rc->request.done = done;
	cluster_send(&rc->request, &rc->remote->cluster);
}

static void on_token_tried(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);
	const struct dialect *dialect = dialect_of(rc);

	json_decref(dialect->classify(&rc->verdict, &dialect->token_check, response,
				      buf_str(&rc->credential.text)));
	if (!cluster_fail_over(request, response, &rc->verdict))
		rc->next(rc);
}

static void try_token(struct remote_call *rc, remote_step *next)
{
	const char *token = buf_str(&rc->credential.text);

	rc->next = next;
	blocking_ask(rc, target_for(rc, &dialect_of(rc)->token_check, token), NULL, token,
		     on_token_tried);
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
	const struct dialect *dialect = dialect_of(rc);

	rc->reply.value =
		dialect->classify(&rc->verdict, rc->call->query, response, rc->call->token);
	if (cluster_fail_over(request, response, &rc->verdict))
		return;
	if (rc->verdict.outcome == OUTCOME_DENIED && response->status == 403)
		remote_read_token(rc, on_token_reread);
	else if (dialect->fetched)
		dialect->fetched(rc);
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
		remote_fail(rc, OUTCOME_DENIED, "%s can only be read and listed",
			    rc->remote->type->no_writes);
	else if ((target = target_for(rc, call->query, call->token)))
		blocking_ask(rc, target, NULL, call->token, on_fetched);
	else
		remote_fail(rc, OUTCOME_DENIED, BAD_PATH);
}

static void on_probed(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);

	verdict_from_leader(&rc->verdict, response, dialect_of(rc)->errors,
			    rc->remote->type->title);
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
		blocking_ask(rc, xstrdup("/v1/status/leader"), NULL, NULL, on_probed);
		break;
	case CALL_CONFIRM:
	case CALL_TOKEN_RENEW:
	case CALL_RENEW:
		remote_fail(rc, OUTCOME_FINAL, "%s has nothing to renew", rc->remote->type->title);
		break;
	case CALL_TOKEN_REVOKE:
	case CALL_REVOKE:
		remote_finish(rc);
	}
}

static void send_call(struct provider *provider, struct call *call)
{
	remote_start(provider, call, sizeof(struct remote_call), begin);
}

static void close_provider(struct provider *provider)
{
	struct blocking *blocking = container_of(provider, struct blocking, remote.provider);

	remote_free(&blocking->remote);
	free(blocking);
}

struct provider *blocking_open(const struct dialect *dialect, json_t *server)
{
	static const struct provider_ops ops = {
		.send = send_call,
		.cancel = remote_cancel,
		.watch = blocking_watch,
		.unwatch = blocking_unwatch,
		.close = close_provider,
	};
	struct blocking *blocking = NEW(struct blocking);

	remote_init(&blocking->remote, &ops, dialect->type, server);
	blocking->dialect = dialect;
	return &blocking->remote.provider;
}

static const struct setting token_settings[] = { { "file", .type = SETTING_FILE }, { 0 } };

const struct login_method blocking_logins[] = {
	{ "token", token_settings, login_token, .in_sandbox = true, .is_token = true,
	  .shorthand = "token_file" },
	{ 0 },
};
