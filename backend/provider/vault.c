/* The Vault and OpenBao provider: requests, renewal, revocation and the probe. */
#include "backend/provider/vault.h"

#include <string.h>

#define CONNECTIONS_PER_LANE 16

static const struct {
	enum http_lane lane;
	msec_t timeout_ms;
	bool once;
} paces[] = {
	[VAULT_QUICK] = { HTTP_READS, 5 * SECOND, false },
	[VAULT_RENEWAL] = { HTTP_RENEWALS, 5 * SECOND, false },
	[VAULT_LOGIN] = { HTTP_READS, 10 * SECOND, false },
	[VAULT_SPEND] = { HTTP_READS, 30 * SECOND, true },
	/* Vault itself gives up after 90 s. */
	[VAULT_MINT] = { HTTP_WRITES, 95 * SECOND, true },
	[VAULT_PROBE] = { HTTP_UNQUEUED, 3 * SECOND, false },
};

static void on_response(struct exchange *exchange, const struct http_response *response)
{
	struct op *op = container_of(exchange, struct op, exchange);
	struct vault_op *own = vault_op(op);

	json_decref(own->answer.body);
	vault_classify(&own->answer, own->ask, response, own->hidden);
	op->verdict = own->answer.verdict;
	if (!exchange_fail_over(exchange, response, &op->verdict))
		own->answered(op);
}

void vault_ask(struct op *op, const struct vault_request *request, op_step *answered)
{
	struct cluster *cluster = &op->remote->cluster;
	const char *namespace = json_get_str(cluster->server, "namespace");
	struct exchange *exchange = &op->exchange;
	struct vault_op *own = vault_op(op);
	msec_t timeout_ms = paces[request->pace].timeout_ms;

	json_decref(own->hidden);
	own->hidden = json_pack("[o, O*]", json_text(request->token), request->hidden);
	own->ask = request->ask;
	own->answered = answered;

	exchange_reset(exchange);
	exchange->done = on_response;
	exchange->request = (struct http_request){
		.method = request->method ? request->method : "GET",
		.lane = paces[request->pace].lane,
		.once = paces[request->pace].once,
		.timeout_ms =
			paces[request->pace].once
				? timeout_ms
				: cluster_timeout(cluster, paces[request->pace].lane, timeout_ms),
		.reread_tls = op->call->op == CALL_LOGIN &&
			      streq(json_get_str(op->call->auth, "method"), "cert"),
	};
	exchange->target = xasprintf("/v1/%s", request->path);
	exchange->headers[0] = xstrdup("X-Vault-Request: true");
	if (request->token && *request->token)
		exchange->headers[1] = xasprintf("X-Vault-Token: %s", request->token);
	if (namespace && *namespace && request->ask != VAULT_ASK_HEALTH)
		exchange->headers[2] = xasprintf("X-Vault-Namespace: %s", namespace);
	if (request->body) {
		struct buf body = { 0 };

		json_write(&body, request->body);
		exchange->body = buf_take(&body);
	}
	exchange_send(exchange, cluster);
}

static json_t *renewal_body(const struct call *call)
{
	json_t *body = json_object();

	if (call->op == CALL_RENEW)
		json_object_set_new(body, "lease_id", json_text(call->lease_id));
	if (call->increment_ms > 0)
		json_object_set_new(body, "increment",
				    json_integer((call->increment_ms + SECOND - 1) / SECOND));
	return body;
}

static void finish_renewal(struct op *op)
{
	if (op->call->op == CALL_TOKEN_RENEW && op->verdict.outcome == OUTCOME_BAD_TOKEN)
		op->verdict.outcome = OUTCOME_GONE;
	else if (op->call->op == CALL_TOKEN_RENEW && op->verdict.outcome == OUTCOME_DENIED)
		op->verdict.outcome = OUTCOME_FINAL;
	op_finish(op);
}

static void on_renewed(struct op *op)
{
	if (op->verdict.outcome == OUTCOME_OK) {
		vault_read_grant(&op->reply, vault_op(op)->answer.body);
		/* To the caller a TTL of 0 would mean no end. */
		if (!op->reply.ttl_ms)
			verdict_set(&op->verdict, OUTCOME_FINAL, "no more time was granted");
	}
	vault_explain_refusal(op, finish_renewal);
}

/* The default policy allows a lease's renewal only with its id in the body. */
static void renew(struct op *op)
{
	AUTO_JSON json_t *body = renewal_body(op->call);
	struct vault_request request = {
		.method = "PUT",
		.path = op->call->op == CALL_RENEW ? "sys/leases/renew" : "auth/token/renew-self",
		.token = op->call->token,
		.body = body,
		.ask = VAULT_ASK_RENEW,
		.pace = op->call->op == CALL_RENEW ? VAULT_RENEWAL : VAULT_QUICK,
	};

	vault_ask(op, &request, on_renewed);
}

static void ask_to_revoke(struct op *op, const char *path, json_t *body, op_step *answered)
{
	struct vault_request request = {
		.method = "PUT",
		.path = path,
		.token = op->call->token,
		.body = body,
		.ask = VAULT_ASK_REVOKE,
		.pace = VAULT_RENEWAL,
	};

	vault_ask(op, &request, answered);
}

static void finish_revocation(struct op *op)
{
	if (op->call->op == CALL_TOKEN_REVOKE && op->verdict.outcome == OUTCOME_BAD_TOKEN)
		op->verdict.outcome = OUTCOME_OK;
	op_finish(op);
}

static void on_revoked(struct op *op)
{
	vault_explain_refusal(op, finish_revocation);
}

static void revoke_in_body(struct op *op)
{
	AUTO_JSON json_t *body = json_pack("{s:o}", "lease_id", json_text(op->call->lease_id));

	ask_to_revoke(op, "sys/leases/revoke", body, on_revoked);
}

static void on_revoked_in_url(struct op *op)
{
	enum vault_refusal refusal = vault_op(op)->answer.refusal;

	if (refusal == VAULT_REFUSED_POLICY || refusal == VAULT_REFUSED_BARE)
		revoke_in_body(op);
	else
		on_revoked(op);
}

/* Policies match the URL, so only this form lets a grant be limited to one role's leases. */
static void revoke_lease(struct op *op)
{
	const char *id = op->call->lease_id;
	AUTO_BUF struct buf path = { 0 };

	if (!id || !http_path_is_plain(id)) {
		revoke_in_body(op);
		return;
	}
	buf_add_str(&path, "sys/leases/revoke/");
	http_add_encoded(&path, id, strlen(id), "/");
	ask_to_revoke(op, buf_str(&path), NULL, on_revoked_in_url);
}

static void revoke_token(struct op *op)
{
	ask_to_revoke(op, "auth/token/revoke-self", NULL, on_revoked);
}

static void on_leader_probed(struct op *op)
{
	if (op->verdict.outcome != OUTCOME_OUTAGE)
		op->verdict.outcome = OUTCOME_OK;
	op_finish(op);
}

/* A standby looks the same with or without a leader, so it is asked something it must forward. */
static void on_health(struct op *op)
{
	struct vault_request request = { .path = "sys/internal/ui/mounts", .pace = VAULT_PROBE };

	if (op->verdict.outcome == OUTCOME_TRANSIENT)
		vault_ask(op, &request, on_leader_probed);
	else
		op_finish(op);
}

static void probe(struct op *op)
{
	struct vault_request request = {
		.path = "sys/health",
		.ask = VAULT_ASK_HEALTH,
		.pace = VAULT_PROBE,
	};

	vault_ask(op, &request, on_health);
}

static void begin(struct op *op)
{
	static op_step *const first_steps[] = {
		[CALL_LOGIN] = vault_login, [CALL_TOKEN_RENEW] = renew,
		[CALL_FETCH] = vault_fetch, [CALL_TOKEN_REVOKE] = revoke_token,
		[CALL_RENEW] = renew,       [CALL_REVOKE] = revoke_lease,
		[CALL_PROBE] = probe,
	};
	enum call_op kind = op->call->op;

	if (kind == CALL_LOGIN || kind == CALL_PROBE || !op_refuses_token(op, op->call->token))
		first_steps[kind](op);
}

static void release(struct op *op)
{
	struct vault_op *own = vault_op(op);

	json_decref(own->answer.body);
	json_decref(own->hidden);
	vault_route_free(&own->route);
	free(own->doubted);
	free(own->refused);
	notice_release(own->notice);
	free(own->role_id);
	free(own->secret_id);
}

static void vault_send(struct provider *provider, struct call *call)
{
	struct remote *remote = container_of(provider, struct remote, provider);

	op_start(remote, call, sizeof(struct vault_op), begin)->release = release;
}

static void vault_close(struct provider *provider)
{
	struct vault *vault = container_of(provider, struct vault, remote.provider);

	cluster_free(&vault->remote.cluster);
	map_clear(&vault->mounts, free);
	json_decref(vault->approles);
	free(vault);
}

struct provider *vault_open(json_t *server)
{
	static const struct provider_ops ops = {
		.send = vault_send,
		.cancel = op_cancel,
		.close = vault_close,
	};
	struct vault *vault = NEW(struct vault);

	remote_init(&vault->remote, &ops, "vault", server, CONNECTIONS_PER_LANE);
	vault->approles = json_object();
	return &vault->remote.provider;
}
