/* The Vault and OpenBao provider: requests, and the probe. */
#include "backend/provider/vault/vault.h"

#include "backend/base/digest.h"

#include <string.h>

/* As many as the engine can have open in the two of its lanes that share one of these. */
#define CONNECTIONS_PER_LANE 128

static const struct {
	enum http_lane lane;
	msec_t timeout_ms;
	msec_t repeat_after_ms; /* 0: it is sent once */
} paces[] = {
	[VAULT_QUICK] = { HTTP_READS, 30 * SECOND, 5 * SECOND },
	[VAULT_RENEWAL] = { HTTP_RENEWALS, 30 * SECOND, 5 * SECOND },
	[VAULT_LOGIN] = { HTTP_READS, 30 * SECOND, 10 * SECOND },
	[VAULT_SPEND] = { HTTP_READS, 60 * SECOND, 0 },
	/* Vault itself gives up after 90 s. */
	[VAULT_MINT] = { HTTP_WRITES, 95 * SECOND, 0 },
	[VAULT_PROBE] = { HTTP_UNQUEUED, 10 * SECOND, 3 * SECOND },
};

static void on_response(struct exchange *exchange, const struct http_response *response)
{
	struct op *op = container_of(exchange, struct op, exchange);
	struct vault_op *own = vault_op(op);

	json_decref(own->answer.body);
	vault_classify(&own->answer, &own->question, response);
	op->verdict = own->answer.verdict;
	if (exchange_fail_over(exchange, response, &op->verdict))
		return;
	if (own->spends)
		op->reply.uses_spent += exchange->copies_sent;
	if (own->answer.date)
		op->reply.server_wall_ms = own->answer.date;
	own->met_unknown_token |= own->answer.refusal == VAULT_REFUSED_TOKEN ||
				  own->answer.refusal == VAULT_REFUSED_BARE;
	own->answered(op);
}

static void forget_question(struct vault_question *question)
{
	json_decref(question->hidden);
	free(question->sent);
}

static void add_headers(struct op *op, const struct vault_request *request)
{
	const char *namespace = json_get_str(op->remote->cluster.server, "namespace");
	char **headers = op->exchange.headers;

	headers[0] = xstrdup("X-Vault-Request: true");
	if (request->token && *request->token && !op_token_stands_in(op, request->token))
		headers[1] = xasprintf("X-Vault-Token: %s", request->token);
	if (namespace && *namespace && request->ask != VAULT_ASK_HEALTH)
		headers[2] = xasprintf("X-Vault-Namespace: %s", namespace);
	/* A caching proxy gives the lease or token that it has to any request that is the same. */
	headers[3] = xasprintf("X-Request-Id: %s", digest_random().hex);
}

void vault_ask(struct op *op, const struct vault_request *request, op_step *answered)
{
	struct exchange *exchange = &op->exchange;
	struct vault_op *own = vault_op(op);

	exchange_reset(exchange);
	exchange->done = on_response;
	exchange->request = (struct http_request){
		.method = request->method ? request->method : "GET",
		.lane = paces[request->pace].lane,
		.once = !paces[request->pace].repeat_after_ms,
		.timeout_ms = paces[request->pace].timeout_ms,
		.reread_tls = op->call->op == CALL_LOGIN &&
			      streq(json_get_str(op->call->auth, "method"), "cert"),
	};
	exchange->repeat_after_ms = paces[request->pace].repeat_after_ms;
	if (request->on_itself || (op->remote->sandboxed && request->pace != VAULT_PROBE))
		exchange->gate = &vault_of(op)->gate;
	exchange->target = xasprintf("/v1/%s", request->path);
	add_headers(op, request);
	if (request->body) {
		struct buf body = { 0 };

		json_write(&body, request->body);
		exchange->body = buf_take(&body);
	}

	forget_question(&own->question);
	own->question = (struct vault_question){
		.ask = request->ask,
		.raw = request->raw,
		.hidden = json_pack("[o, O*]", json_text(request->token), request->hidden),
		.sent = xasprintf("%s %s %s", op->call->query ? op->call->query->path : "",
				  own->route.shown ? own->route.shown : "",
				  exchange->body ? exchange->body : ""),
	};
	own->spends = !request->is_free && request->token && streq(request->token, op->call->token);
	own->answered = answered;
	exchange_send(exchange, &op->remote->cluster);
}

static void on_leader_probed(struct op *op)
{
	if (op->verdict.outcome != OUTCOME_OUTAGE)
		op->verdict = (struct verdict){ .outcome = OUTCOME_OK };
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
		[CALL_LOGIN] = vault_login, [CALL_TOKEN_RENEW] = vault_renew,
		[CALL_FETCH] = vault_fetch, [CALL_TOKEN_REVOKE] = vault_revoke_token,
		[CALL_RENEW] = vault_renew, [CALL_REVOKE] = vault_revoke_lease,
		[CALL_PROBE] = probe,       [CALL_CONFIRM] = vault_confirm,
	};
	const struct call *call = op->call;

	if (call->op != CALL_LOGIN && call->op != CALL_PROBE && op_refuses_token(op, call->token))
		return;
	if (call->lease_id && json_object_get(call->value, "auth"))
		vault_tend_child(op);
	else if (call->op == CALL_TOKEN_RENEW && op_token_stands_in(op, call->token))
		vault_renew_proxys_token(op);
	else
		first_steps[call->op](op);
}

static void release(struct op *op)
{
	struct vault_op *own = vault_op(op);

	json_decref(own->answer.body);
	forget_question(&own->question);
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

	vault_gate_free(vault);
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
	vault_gate_init(vault);
	vault->approles = json_object();
	return &vault->remote.provider;
}
