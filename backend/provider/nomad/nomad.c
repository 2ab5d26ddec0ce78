/* The Nomad Variables provider: tokens, reads and lists. */
#include "backend/provider/nomad/nomad.h"

#include "backend/provider/credential.h"

/* With the watches, well under the 100 connections that Nomad allows one address. */
#define CONNECTIONS_PER_LANE 4
/* Without a leader, Nomad holds a request for 5 s before it says so. */
#define REPEAT_AFTER (8 * SECOND)
#define TIMEOUT (30 * SECOND)
#define PROBE_TIMEOUT (10 * SECOND)
/* For a JWT that Nomad accepts, though by this host's clock it has ended. */
#define TTL_IN_DOUBT (30 * SECOND)

void nomad_prepare(struct exchange *exchange, char *target, const char *token, enum http_lane lane,
		   msec_t timeout_ms)
{
	exchange_reset(exchange);
	exchange->request =
		(struct http_request){ .method = "GET", .lane = lane, .timeout_ms = timeout_ms };
	exchange->target = target;
	if (token && *token)
		exchange->headers[0] = xasprintf("X-Nomad-Token: %s", token);
}

static void ask(struct op *op, char *target, const char *token,
		void (*done)(struct exchange *, const struct http_response *))
{
	struct cluster *cluster = &op->remote->cluster;
	enum http_lane lane = op->call->op == CALL_PROBE ? HTTP_UNQUEUED : HTTP_READS;

	nomad_prepare(&op->exchange, target, token, lane,
		      lane == HTTP_READS ? TIMEOUT : PROBE_TIMEOUT);
	op->exchange.repeat_after_ms = REPEAT_AFTER;
	op->exchange.done = done;
	exchange_send(&op->exchange, cluster);
}

static void on_token_tried(struct exchange *exchange, const struct http_response *response)
{
	struct op *op = container_of(exchange, struct op, exchange);

	json_decref(
		nomad_classify(&op->verdict, QUERY_LIST, response, buf_str(&op->credential.text)));
	if (!exchange_fail_over(exchange, response, &op->verdict))
		op->next(op);
}

/* Lists are filtered, not refused, so this one fails only for a token that Nomad does not know. */
static void try_token(struct op *op, op_step *next)
{
	const char *token = buf_str(&op->credential.text);
	AUTO_QUERY struct query query = { 0 };

	query_init(&query, PROVIDER_NOMAD, QUERY_LIST, "leasefs/token-check", NULL);
	op->next = next;
	ask(op, nomad_target(&query, op->remote->cluster.server, token), token, on_token_tried);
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

static void finish_login(struct op *op)
{
	if (op->verdict.outcome == OUTCOME_OK) {
		op->reply.token = buf_str(&op->credential.text);
		op->reply.supplied = true;
		op->reply.ttl_ms = token_ttl(op->reply.token);
	} else if (op->verdict.outcome == OUTCOME_DENIED) {
		verdict_append(&op->verdict,
			       "; the token has expired, was deleted or is not valid here");
	}
	op_finish(op);
}

static void on_token_read(struct op *op)
{
	if (op->verdict.outcome != OUTCOME_OK)
		op_finish(op);
	else if (!nomad_token_is_whole(buf_str(&op->credential.text)))
		op_fail(op, OUTCOME_TRANSIENT, "%s is not a whole token", op->credential.source);
	else
		try_token(op, finish_login);
}

static void login(struct op *op)
{
	if (op_has_token(op))
		op_read_token(op, on_token_read);
	else if (!op_refuses_token(op, ""))
		finish_login(op);
}

static void finish_refused(struct op *op)
{
	op_fail(op, OUTCOME_DENIED, "permission denied (403)%s",
		op->call->token && *op->call->token ? "" : "; no token is configured");
}

static void on_successor_tried(struct op *op)
{
	if (op->verdict.outcome == OUTCOME_OK)
		op_fail(op, OUTCOME_BAD_TOKEN,
			"permission denied (403); the token has been replaced since");
	else
		finish_refused(op);
}

/* A dead token and a denied one get the same 403. A new login helps only if there is a new token.
 */
static void on_token_reread(struct op *op)
{
	const char *token = buf_str(&op->credential.text);

	if (op->verdict.outcome == OUTCOME_OK && nomad_token_is_whole(token) &&
	    !streq(token, op->call->token))
		try_token(op, on_successor_tried);
	else
		finish_refused(op);
}

static void on_fetched(struct exchange *exchange, const struct http_response *response)
{
	struct op *op = container_of(exchange, struct op, exchange);

	op->reply.value =
		nomad_classify(&op->verdict, op->call->query->kind, response, op->call->token);
	if (exchange_fail_over(exchange, response, &op->verdict))
		return;
	if (op->verdict.outcome == OUTCOME_DENIED && response->status == 403)
		op_read_token(op, on_token_reread);
	else
		op_finish(op);
}

static void fetch(struct op *op)
{
	const struct call *call = op->call;
	char *target;

	if (op_refuses_token(op, call->token))
		return;
	if (call->query->kind == QUERY_WRITE)
		op_fail(op, OUTCOME_DENIED, "Variables can only be read and listed");
	else if ((target = nomad_target(call->query, op->remote->cluster.server, call->token)))
		ask(op, target, call->token, on_fetched);
	else
		op_fail(op, OUTCOME_DENIED, BAD_PATH);
}

static void on_probed(struct exchange *exchange, const struct http_response *response)
{
	struct op *op = container_of(exchange, struct op, exchange);

	nomad_classify_probe(&op->verdict, response);
	if (exchange_fail_over(exchange, response, &op->verdict))
		return;
	/* It was not answered, but other requests were. */
	if (op->verdict.outcome == OUTCOME_TRANSIENT)
		op->verdict.outcome = OUTCOME_OK;
	op_finish(op);
}

static void begin(struct op *op)
{
	switch (op->call->op) {
	case CALL_LOGIN:
		login(op);
		break;
	case CALL_FETCH:
		fetch(op);
		break;
	case CALL_PROBE:
		ask(op, xstrdup("/v1/status/leader"), NULL, on_probed);
		break;
	case CALL_CONFIRM:
	case CALL_TOKEN_RENEW:
	case CALL_RENEW:
		op_fail(op, OUTCOME_FINAL, "Nomad has nothing to renew");
		break;
	case CALL_TOKEN_REVOKE:
	case CALL_REVOKE:
		op_finish(op);
	}
}

static void nomad_send(struct provider *provider, struct call *call)
{
	op_start(container_of(provider, struct remote, provider), call, sizeof(struct op), begin);
}

static void nomad_close(struct provider *provider)
{
	struct remote *remote = container_of(provider, struct remote, provider);

	cluster_free(&remote->cluster);
	free(remote);
}

struct provider *nomad_open(json_t *server)
{
	static const struct provider_ops ops = {
		.send = nomad_send,
		.cancel = op_cancel,
		.watch = nomad_watch,
		.unwatch = nomad_unwatch,
		.close = nomad_close,
	};
	struct remote *remote = NEW(struct remote);

	remote_init(remote, &ops, "nomad", server, CONNECTIONS_PER_LANE);
	return &remote->provider;
}
