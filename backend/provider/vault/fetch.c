/* Reads, lists and writes, and finding out which paths are on a KV version 2 mount. */
#include "backend/provider/vault/vault.h"

#include <string.h>

/* A mount can be replaced or upgraded, so a "no" is believed only of one seen this recently. */
#define MOUNT_TRUSTED_FOR (10 * SECOND)

struct known_mount {
	enum vault_engine engine;
	msec_t seen_at;
};

static void send_fetch(struct op *op);
static void detect_together(struct op *op);

/* Mounts do not nest, so the first prefix that is known is the one. */
static bool recall_mount(struct op *op)
{
	const char *path = op->call->query->path;
	size_t end = vault_path_len(path);
	struct vault_op *own = vault_op(op);

	for (size_t len = 1; len <= end; len++) {
		const struct known_mount *known =
			len == end || path[len] == '/' ? map_get(&vault_of(op)->mounts, path, len)
						       : NULL;

		if (known) {
			own->mount = (struct vault_mount){ known->engine, len };
			own->mount_seen_at = known->seen_at;
			return true;
		}
	}
	own->mount = (struct vault_mount){ VAULT_ENGINE_UNKNOWN, 0 };
	return false;
}

static void remember_mount(struct op *op, struct vault_mount mount)
{
	struct known_mount *known = NEW(struct known_mount);

	*known = (struct known_mount){ mount.engine, timer_now() };
	free(map_put(&vault_of(op)->mounts, op->call->query->path, mount.len, known));
}

/* Unless another call has just seen it again. */
static void forget_mount(struct op *op)
{
	struct vault_op *own = vault_op(op);
	struct map *mounts = &vault_of(op)->mounts;
	const struct known_mount *known = map_get(mounts, op->call->query->path, own->mount.len);

	if (known && known->seen_at == own->mount_seen_at)
		free(map_remove(mounts, op->call->query->path, own->mount.len));
}

/*
 * A refusal here means no such mount, a dead token or no right under the mount, and says nothing
 * of the secret. The path is then tried as it was written, and that answer is the one reported.
 */
static void on_detected(struct op *op)
{
	struct vault_op *own = vault_op(op);
	enum outcome outcome = op->verdict.outcome;

	if (outcome == OUTCOME_OK) {
		struct vault_mount mount =
			vault_mount_from(own->answer.body, op->call->query->path);

		if (mount.engine != VAULT_ENGINE_UNKNOWN)
			remember_mount(op, mount);
	}
	op_dismiss(op, &op->verdict);
	if (outcome == OUTCOME_OUTAGE || outcome == OUTCOME_TRANSIENT) {
		op_finish(op);
		return;
	}
	recall_mount(op);
	send_fetch(op);
}

static void detect(struct op *op)
{
	const char *path = op->call->query->path;
	AUTO_BUF struct buf target = { 0 };
	struct vault_request request = { .token = op->call->token, .is_free = true };

	buf_add_str(&target, "sys/internal/ui/mounts/");
	http_add_encoded(&target, path, vault_path_len(path), "/");
	request.path = buf_str(&target);
	vault_ask(op, &request, on_detected);
}

/* What another path's or token's detection did not settle, this call asks for itself. */
static void after_others_detection(struct op *op)
{
	if (recall_mount(op)) {
		send_fetch(op);
	} else if (!op->heard || op->heard->outcome == OUTCOME_OK) {
		detect_together(op);
	} else if (op->heard->outcome == OUTCOME_OUTAGE && !op->heard->quotes) {
		op->verdict = *op->heard;
		op_finish(op);
	} else {
		detect(op);
	}
}

static void detect_together(struct op *op)
{
	const char *path = op->call->query->path;
	AUTO_FREE char *topic = xasprintf("mount %.*s", (int)strcspn(path, "/"), path);

	vault_op(op)->detected = true;
	if (op_lead(op, topic, after_others_detection))
		detect(op);
}

/* Only a 4xx is one, so asking again cannot mint twice. */
static bool is_a_no(struct op *op)
{
	const struct vault_answer *answer = &vault_op(op)->answer;

	return (op->verdict.outcome == OUTCOME_MISSING || op->verdict.outcome == OUTCOME_DENIED) &&
	       answer->status && answer->refusal != VAULT_REFUSED_TOKEN;
}

static bool doubts_mount(struct op *op)
{
	const struct vault_op *own = vault_op(op);

	if (own->detected || !is_a_no(op))
		return false;
	return own->answer.wrong_kv_path || own->mount.engine == VAULT_ENGINE_UNKNOWN ||
	       timer_now() - own->mount_seen_at > MOUNT_TRUSTED_FOR;
}

/* A standby that lags may have come to know a new token between two requests of one call. */
static void on_explained(struct op *op)
{
	struct vault_op *own = vault_op(op);

	if (op->verdict.outcome != OUTCOME_DENIED || !own->met_unknown_token || own->repeated) {
		op->reply.canonical_path = own->route.shown;
		op_finish(op);
		return;
	}
	own->repeated = true;
	free(own->doubted);
	own->doubted = NULL;
	vault_fetch(op);
}

static void conclude(struct op *op)
{
	struct vault_op *own = vault_op(op);
	struct vault_source source = { op->call->query, own->mount.engine, own->route.versioned };

	if (op->verdict.outcome == OUTCOME_OK) {
		const char *fault = vault_why_no_value(own->answer.body, &source);

		if (fault) {
			op_fail(op, OUTCOME_DENIED, "%s", fault);
			return;
		}
		vault_read_secret(&op->reply, &own->answer, &source, clock_wall(), &own->lifetime);
	}
	op->reply.maybe_minted = own->route.may_mint && op->verdict.unsure;
	vault_explain_refusal(op, on_explained);
}

static void hold_answer_back(struct vault_op *own)
{
	free(own->doubted);
	own->doubted = NEW(struct vault_answer);
	*own->doubted = own->answer;
	own->doubted->body = NULL;
}

static void restore_answer(struct op *op)
{
	struct vault_op *own = vault_op(op);

	json_decref(own->answer.body);
	own->answer = *own->doubted;
	op->verdict = own->answer.verdict;
}

static void follow_route(struct op *op, op_step *answered)
{
	const struct query *query = op->call->query;
	const struct vault_route *route = &vault_op(op)->route;
	AUTO_JSON json_t *body = NULL;
	struct vault_request request = {
		.path = route->target,
		.token = op->call->token,
		.raw = route->raw,
		.pace = route->may_mint ? VAULT_MINT : VAULT_QUICK,
	};

	if (query->kind == QUERY_WRITE) {
		body = route->versioned ? json_pack("{s:O}", "data", query->params)
					: json_incref(query->params);
		request.method = "PUT";
		request.ask = VAULT_ASK_WRITE;
		request.body = request.hidden = body;
	}
	vault_ask(op, &request, answered);
}

static void on_decoded_fetched(struct op *op)
{
	struct vault_op *own = vault_op(op);

	if (is_a_no(op)) {
		restore_answer(op);
		vault_route_free(&own->route);
		vault_route(&own->route, op->call->query, own->mount);
	}
	conclude(op);
}

/* A name is taken as it is written. Only if that finds nothing may "%20" stand for a space. */
static void try_decoded_path(struct op *op)
{
	struct vault_op *own = vault_op(op);
	struct vault_route decoded;

	if (!is_a_no(op) || !vault_route_decoded(&decoded, op->call->query, own->mount)) {
		conclude(op);
		return;
	}
	hold_answer_back(own);
	vault_route_free(&own->route);
	own->route = decoded;
	follow_route(op, on_decoded_fetched);
}

static void on_fetched(struct op *op)
{
	struct vault_op *own = vault_op(op);

	if (!doubts_mount(op)) {
		try_decoded_path(op);
		return;
	}
	hold_answer_back(own);
	own->detected = true;
	forget_mount(op);
	if (recall_mount(op))
		send_fetch(op);
	else
		detect_together(op);
}

static void send_fetch(struct op *op)
{
	struct vault_op *own = vault_op(op);
	AUTO_ROUTE struct vault_route before = own->route;

	if (!vault_route(&own->route, op->call->query, own->mount)) {
		op_fail(op, OUTCOME_DENIED, BAD_PATH);
	} else if (own->doubted && streq(before.target, own->route.target) &&
		   before.versioned == own->route.versioned) {
		restore_answer(op);
		try_decoded_path(op);
	} else {
		follow_route(op, on_fetched);
	}
}

/* Writes are seldom to KV, so they ask about their mount only once they have been refused. */
void vault_fetch(struct op *op)
{
	const struct query *query = op->call->query;
	AUTO_FREE char *name = xmemdup(query->path, vault_path_len(query->path));

	if (!http_path_is_plain(name))
		op_fail(op, OUTCOME_DENIED, BAD_PATH);
	else if (recall_mount(op) || query->kind == QUERY_WRITE)
		send_fetch(op);
	else
		detect_together(op);
}
