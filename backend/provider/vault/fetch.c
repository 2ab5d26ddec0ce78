/* Reads, lists and writes, and finding out which paths are on a KV version 2 mount. */
#include "backend/provider/vault/vault.h"

#include <string.h>

/* A mount can be replaced or upgraded, so a "no" is believed only of one seen this recently. */
#define MOUNT_TRUSTED_FOR (10 * SECOND)

struct known_mount {
	enum vault_engine engine;
	msec_t seen_at;
};

static void send_fetch(struct remote_call *rc);
static void detect_together(struct remote_call *rc);

/* Mounts do not nest, so the first prefix that is known is the one. */
static bool recall_mount(struct remote_call *rc)
{
	const char *path = rc->call->query->path;
	size_t end = vault_path_len(path);
	struct vault_call *own = vault_call(rc);

	for (size_t len = 1; len <= end; len++) {
		const struct known_mount *known =
			len == end || path[len] == '/' ? map_get(&vault_of(rc)->mounts, path, len)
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

static void remember_mount(struct remote_call *rc, struct vault_mount mount)
{
	struct known_mount *known = NEW(struct known_mount);

	*known = (struct known_mount){ mount.engine, timer_now() };
	free(map_put(&vault_of(rc)->mounts, rc->call->query->path, mount.len, known));
}

/* Unless another call has just seen it again. */
static void forget_mount(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);
	struct map *mounts = &vault_of(rc)->mounts;
	const struct known_mount *known = map_get(mounts, rc->call->query->path, own->mount.len);

	if (known && known->seen_at == own->mount_seen_at)
		free(map_remove(mounts, rc->call->query->path, own->mount.len));
}

/*
 * A refusal here means no such mount, a dead token or no right under the mount, and says nothing
 * of the secret. The path is then tried as it was written, and that answer is the one reported.
 */
static void on_detected(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);
	enum outcome outcome = rc->verdict.outcome;

	if (outcome == OUTCOME_OK) {
		struct vault_mount mount =
			vault_mount_from(own->answer.body, rc->call->query->path);

		if (mount.engine != VAULT_ENGINE_UNKNOWN)
			remember_mount(rc, mount);
	}
	remote_dismiss(rc, &rc->verdict);
	if (outcome == OUTCOME_OUTAGE || outcome == OUTCOME_TRANSIENT) {
		remote_finish(rc);
		return;
	}
	recall_mount(rc);
	send_fetch(rc);
}

static void detect(struct remote_call *rc)
{
	const char *path = rc->call->query->path;
	AUTO_BUF struct buf target = { 0 };
	struct vault_request request = { .token = rc->call->token, .is_free = true };

	buf_add_str(&target, "sys/internal/ui/mounts/");
	http_add_encoded(&target, path, vault_path_len(path), "/");
	request.path = buf_str(&target);
	vault_send_request(rc, &request, on_detected);
}

/* What another path's or token's detection did not settle, this call asks for itself. */
static void after_others_detection(struct remote_call *rc)
{
	if (recall_mount(rc)) {
		send_fetch(rc);
	} else if (!rc->heard || rc->heard->outcome == OUTCOME_OK) {
		detect_together(rc);
	} else if (rc->heard->outcome == OUTCOME_OUTAGE && !rc->heard->quotes) {
		rc->verdict = *rc->heard;
		remote_finish(rc);
	} else {
		detect(rc);
	}
}

static void detect_together(struct remote_call *rc)
{
	const char *path = rc->call->query->path;
	AUTO_FREE char *topic = xasprintf("mount %.*s", (int)strcspn(path, "/"), path);

	vault_call(rc)->detected = true;
	if (remote_lead(rc, topic, after_others_detection))
		detect(rc);
}

/* Only a 4xx is one, so asking again cannot mint twice. */
static bool is_a_no(struct remote_call *rc)
{
	const struct vault_answer *answer = &vault_call(rc)->answer;

	return (rc->verdict.outcome == OUTCOME_MISSING || rc->verdict.outcome == OUTCOME_DENIED) &&
	       answer->status && answer->refusal != VAULT_REFUSED_TOKEN;
}

static bool doubts_mount(struct remote_call *rc)
{
	const struct vault_call *own = vault_call(rc);

	if (own->detected || !is_a_no(rc))
		return false;
	return own->answer.wrong_kv_path || own->mount.engine == VAULT_ENGINE_UNKNOWN ||
	       timer_now() - own->mount_seen_at > MOUNT_TRUSTED_FOR;
}

/* A standby that lags may have come to know a new token between two requests of one call. */
static void on_explained(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);

	if (rc->verdict.outcome != OUTCOME_DENIED || !own->met_unknown_token || own->repeated) {
		rc->reply.canonical_path = own->route.shown;
		remote_finish(rc);
		return;
	}
	own->repeated = true;
	free(own->doubted);
	own->doubted = NULL;
	vault_fetch(rc);
}

static void conclude(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);
	struct vault_source source = { rc->call->query, own->mount.engine, own->route.versioned };

	if (rc->verdict.outcome == OUTCOME_OK) {
		const char *fault = vault_why_no_value(own->answer.body, &source);

		if (fault) {
			remote_fail(rc, OUTCOME_DENIED, "%s", fault);
			return;
		}
		vault_read_secret(&rc->reply, &own->answer, &source, clock_wall(), &own->lifetime);
	}
	rc->reply.maybe_minted = own->route.may_mint && rc->verdict.unsure;
	vault_explain_refusal(rc, on_explained);
}

static void set_answer_aside(struct vault_call *own)
{
	free(own->doubted);
	own->doubted = NEW(struct vault_answer);
	*own->doubted = own->answer;
	own->doubted->body = NULL;
}

static void restore_answer(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);

	json_decref(own->answer.body);
	own->answer = *own->doubted;
	rc->verdict = own->answer.verdict;
}

static void follow_route(struct remote_call *rc, remote_step *answered)
{
	const struct query *query = rc->call->query;
	const struct vault_route *route = &vault_call(rc)->route;
	AUTO_JSON json_t *body = NULL;
	struct vault_request request = {
		.path = route->target,
		.token = rc->call->token,
		.raw = route->raw,
		.pace = route->may_mint ? VAULT_MINT : VAULT_QUICK,
	};

	if (query->kind == QUERY_WRITE) {
		body = route->versioned ? json_pack("{s:O}", "data", query->params)
					: json_incref(query->params);
		request.method = "PUT";
		request.purpose = VAULT_TO_WRITE;
		request.body = request.hidden = body;
	}
	vault_send_request(rc, &request, answered);
}

static void on_decoded_fetched(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);

	if (is_a_no(rc)) {
		restore_answer(rc);
		vault_route_free(&own->route);
		vault_route(&own->route, rc->call->query, own->mount);
	}
	conclude(rc);
}

/* A name is taken as it is written. Only if that finds nothing may "%20" stand for a space. */
static void try_decoded_path(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);
	struct vault_route decoded;

	if (!is_a_no(rc) || !vault_route_decoded(&decoded, rc->call->query, own->mount)) {
		conclude(rc);
		return;
	}
	set_answer_aside(own);
	vault_route_free(&own->route);
	own->route = decoded;
	follow_route(rc, on_decoded_fetched);
}

static void on_fetched(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);

	if (!doubts_mount(rc)) {
		try_decoded_path(rc);
		return;
	}
	set_answer_aside(own);
	own->detected = true;
	forget_mount(rc);
	if (recall_mount(rc))
		send_fetch(rc);
	else
		detect_together(rc);
}

static void send_fetch(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);
	AUTO_ROUTE struct vault_route before = own->route;

	if (!vault_route(&own->route, rc->call->query, own->mount)) {
		remote_fail(rc, OUTCOME_DENIED, BAD_PATH);
	} else if (own->doubted && streq(before.target, own->route.target) &&
		   before.versioned == own->route.versioned) {
		restore_answer(rc);
		try_decoded_path(rc);
	} else {
		follow_route(rc, on_fetched);
	}
}

/* Writes are seldom to KV, so they ask about their mount only once they have been refused. */
void vault_fetch(struct remote_call *rc)
{
	const struct query *query = rc->call->query;
	AUTO_FREE char *name = xmemdup(query->path, vault_path_len(query->path));

	if (!http_path_is_plain(name))
		remote_fail(rc, OUTCOME_DENIED, BAD_PATH);
	else if (recall_mount(rc) || query->kind == QUERY_WRITE)
		send_fetch(rc);
	else
		detect_together(rc);
}
