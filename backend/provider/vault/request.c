/* Sending one request to Vault, and posting a login. */
#include "backend/base/digest.h"
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

#include <string.h>

static const struct {
	enum work work;
	msec_t timeout_ms;
	msec_t repeat_after_ms; /* 0: it is sent once */
} paces[] = {
	[VAULT_QUICK] = { WORK_READ, 30 * SECOND, 5 * SECOND },
	[VAULT_RENEWAL] = { WORK_RENEWAL, 30 * SECOND, 5 * SECOND },
	[VAULT_LOGIN] = { WORK_READ, 30 * SECOND, 10 * SECOND },
	[VAULT_SPEND] = { WORK_READ, 60 * SECOND, 0 },
	/* Vault itself gives up after 90 s. */
	[VAULT_MINT] = { WORK_WRITE, 95 * SECOND, 0 },
	[VAULT_PROBE] = { WORK_OTHER, 10 * SECOND, 3 * SECOND },
};

static void on_response(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);
	struct vault_call *own = vault_call(rc);

	json_decref(own->answer.body);
	vault_classify(&own->answer, &own->question, response);
	rc->verdict = own->answer.verdict;
	if (cluster_fail_over(request, response, &rc->verdict))
		return;
	if (own->spends)
		rc->reply.uses_spent += request->copies_sent;
	if (own->answer.date)
		rc->reply.server_wall_ms = own->answer.date;
	own->met_unknown_token |= vault_token_may_be_unknown(own->answer.refusal);
	own->answered(rc);
}

static void add_headers(struct remote_call *rc, const struct vault_request *request)
{
	const char *namespace = vault_of(rc)->namespace;
	char **headers = rc->request.headers;

	headers[0] = xstrdup("X-Vault-Request: true");
	if (request->token && *request->token && !remote_token_stands_in(rc, request->token))
		headers[1] = xasprintf("X-Vault-Token: %s", request->token);
	if (namespace && request->purpose != VAULT_TO_PROBE)
		headers[2] = xasprintf("X-Vault-Namespace: %s", namespace);
	/* A caching proxy gives the lease or token that it has to any request that is the same. */
	headers[3] = xasprintf("X-Request-Id: %s", digest_random().hex);
}

void vault_send_request(struct remote_call *rc, const struct vault_request *request,
			remote_step *answered)
{
	struct cluster_request *outgoing = &rc->request;
	struct vault_call *own = vault_call(rc);

	cluster_request_reset(outgoing);
	outgoing->done = on_response;
	outgoing->http = (struct http_request){
		.method = request->method ? request->method : "GET",
		.once = !paces[request->pace].repeat_after_ms,
		.timeout_ms = paces[request->pace].timeout_ms,
		.reread_tls =
			rc->call->op == CALL_LOGIN && rc->login && rc->login->needs_client_cert,
	};
	outgoing->work = paces[request->pace].work;
	outgoing->repeat_after_ms = paces[request->pace].repeat_after_ms;
	if (request->on_itself || (rc->remote->cluster.sandboxed && request->pace != VAULT_PROBE))
		outgoing->gate = &vault_of(rc)->gate;
	outgoing->target = xasprintf("/v1/%s", request->path);
	add_headers(rc, request);
	if (request->body) {
		struct buf body = { 0 };

		json_write(&body, request->body);
		outgoing->body = buf_take(&body);
	}

	json_decref(own->question.hidden);
	free(own->question.sent);
	own->question = (struct vault_question){
		.purpose = request->purpose,
		.raw = request->raw,
		.hidden = json_pack("[o, O*]", json_text(request->token), request->hidden),
		.sent = xasprintf("%s %s %s", rc->call->query ? rc->call->query->path : "",
				  own->route.shown ? own->route.shown : "",
				  outgoing->body ? outgoing->body : ""),
	};
	own->spends = !request->is_free && request->token && streq(request->token, rc->call->token);
	own->answered = answered;
	cluster_send(outgoing, &rc->remote->cluster);
}

static void on_login_answered(struct remote_call *rc)
{
	const json_t *body = vault_call(rc)->answer.body;
	const char *token = json_get_str(json_object_get(body, "auth"), "client_token");

	if (rc->verdict.outcome == OUTCOME_OK && token && credential_is_token(token)) {
		rc->reply.token = token;
		vault_read_grant(&rc->reply, body);
	} else if (rc->verdict.outcome == OUTCOME_OK) {
		verdict_set(&rc->verdict, OUTCOME_DENIED,
			    "the answer holds no token; a login that needs MFA cannot be used");
	}
	rc->next(rc);
}

void vault_post_login(struct remote_call *rc, json_t *body, json_t *hidden, enum vault_pace pace,
		      remote_step *answered)
{
	const char *given = vault_call(rc)->auth.mount;
	const char *mount = given ? given : rc->login->name;
	AUTO_BUF struct buf path = { 0 };
	struct vault_request request = {
		.method = "POST",
		.token = rc->remote->cluster.sandboxed ? VAULT_NO_TOKEN : NULL,
		.body = body,
		.hidden = hidden,
		.purpose = VAULT_TO_LOG_IN,
		.pace = pace,
	};

	mount += strspn(mount, "/");
	if (str_after(mount, "auth/"))
		mount += strlen("auth/");
	if (!http_path_is_plain(mount)) {
		remote_fail(rc, OUTCOME_DENIED, "mount: " BAD_PATH);
		return;
	}
	buf_add_str(&path, "auth/");
	http_add_encoded(&path, mount, strlen(mount), "/");
	buf_add_str(&path, path.data[path.len - 1] == '/' ? "login" : "/login");
	request.path = buf_str(&path);
	rc->next = answered;
	vault_send_request(rc, &request, on_login_answered);
}

void vault_unwrap(struct remote_call *rc, remote_step *answered)
{
	const struct vault_request request = {
		.method = "POST",
		.path = "sys/wrapping/unwrap",
		.token = buf_str(&rc->credential.text),
		.purpose = VAULT_TO_LOG_IN,
		.pace = VAULT_SPEND,
	};

	vault_send_request(rc, &request, answered);
}
