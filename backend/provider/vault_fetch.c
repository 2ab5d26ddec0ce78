/* Reads, lists and writes, and finding out which paths are on a KV version 2 mount. */
#include "backend/provider/vault.h"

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
	struct vault_request request = { .token = op->call->token };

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
	} else if (op->heard->outcome == OUTCOME_OUTAGE) {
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

/* Only a 4xx leads here, so sending the request again cannot mint twice. */
static bool doubts_mount(struct op *op)
{
	const struct vault_op *own = vault_op(op);
	enum outcome outcome = op->verdict.outcome;

	if (own->detected || (outcome != OUTCOME_MISSING && outcome != OUTCOME_DENIED) ||
	    own->answer.refusal == VAULT_REFUSED_TOKEN)
		return false;
	return own->answer.wrong_kv_path || own->mount.engine == VAULT_ENGINE_UNKNOWN ||
	       timer_now() - own->mount_seen_at > MOUNT_TRUSTED_FOR;
}

static void conclude(struct op *op)
{
	struct vault_op *own = vault_op(op);

	if (op->verdict.outcome == OUTCOME_OK)
		vault_read_secret(&op->reply, &own->answer, own->mount.engine, own->route.versioned,
				  clock_wall());
	op->reply.maybe_minted = own->route.may_mint && op->verdict.unsure;
	op->reply.canonical_path = own->route.shown;
	vault_explain_refusal(op, op_finish);
}

static void on_fetched(struct op *op)
{
	struct vault_op *own = vault_op(op);

	if (!doubts_mount(op)) {
		conclude(op);
		return;
	}
	own->doubted = NEW(struct vault_answer);
	*own->doubted = own->answer;
	own->doubted->body = NULL;
	own->detected = true;
	forget_mount(op);
	if (recall_mount(op))
		send_fetch(op);
	else
		detect_together(op);
}

static void stand_by_first_answer(struct op *op)
{
	struct vault_op *own = vault_op(op);

	json_decref(own->answer.body);
	own->answer = *own->doubted;
	op->verdict = own->answer.verdict;
	conclude(op);
}

static void send_fetch(struct op *op)
{
	const struct query *query = op->call->query;
	struct vault_op *own = vault_op(op);
	struct vault_request request = { .token = op->call->token };
	AUTO_JSON json_t *body = NULL;
	AUTO_ROUTE struct vault_route before = own->route;

	if (!vault_route(&own->route, query, own->mount)) {
		op_fail(op, OUTCOME_DENIED, BAD_PATH);
		return;
	}
	if (own->doubted && streq(before.target, own->route.target) &&
	    before.versioned == own->route.versioned) {
		stand_by_first_answer(op);
		return;
	}
	request.path = own->route.target;
	request.pace = own->route.may_mint ? VAULT_MINT : VAULT_QUICK;
	if (query->kind == QUERY_WRITE) {
		body = own->route.versioned ? json_pack("{s:O}", "data", query->params)
					    : json_incref(query->params);
		request.method = "PUT";
		request.ask = VAULT_ASK_WRITE;
		request.body = request.hidden = body;
	}
	vault_ask(op, &request, on_fetched);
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
