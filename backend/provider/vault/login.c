/* The auth methods. Adding one is a row and a function. */
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

#include <string.h>

static void on_login_answered(struct op *op)
{
	const json_t *body = vault_op(op)->answer.body;
	const char *token = json_get_str(json_object_get(body, "auth"), "client_token");

	if (op->verdict.outcome == OUTCOME_OK && token && credential_is_token(token)) {
		op->reply.token = token;
		vault_read_grant(&op->reply, body);
	} else if (op->verdict.outcome == OUTCOME_OK) {
		verdict_set(&op->verdict, OUTCOME_DENIED,
			    "the answer holds no token; a login that needs MFA cannot be used");
	}
	op->next(op);
}

void vault_post_login(struct op *op, json_t *body, json_t *hidden, enum vault_pace pace,
		      op_step *answered)
{
	const char *given = json_get_str(op->call->auth, "mount");
	const char *mount = given && *given ? given : json_get_str(op->call->auth, "method");
	AUTO_BUF struct buf path = { 0 };
	struct vault_request request = {
		.method = "POST",
		.token = op->remote->sandboxed ? VAULT_NO_TOKEN : NULL,
		.body = body,
		.hidden = hidden,
		.ask = VAULT_ASK_LOGIN,
		.pace = pace,
	};

	mount += strspn(mount, "/");
	if (str_after(mount, "auth/"))
		mount += strlen("auth/");
	if (!http_path_is_plain(mount)) {
		op_fail(op, OUTCOME_DENIED, "mount: " BAD_PATH);
		return;
	}
	buf_add_str(&path, "auth/");
	http_add_encoded(&path, mount, strlen(mount), "/");
	buf_add_str(&path, path.data[path.len - 1] == '/' ? "login" : "/login");
	request.path = buf_str(&path);
	op->next = answered;
	vault_ask(op, &request, on_login_answered);
}

static void login_none(struct op *op)
{
	op->reply.token = "";
	op->reply.supplied = true;
	op_finish(op);
}

static void on_token_looked_up(struct op *op)
{
	const json_t *data = json_object_get(vault_op(op)->answer.body, "data");

	if (json_get_int(data, "num_uses", 0) < 0) {
		verdict_set(&op->verdict, OUTCOME_DENIED, "the token has no uses left");
	} else if (op->verdict.outcome == OUTCOME_OK) {
		op->reply.token = buf_str(&op->credential.text);
		op->reply.supplied = true;
		vault_read_grant(&op->reply, vault_op(op)->answer.body);
	} else if (op->verdict.outcome == OUTCOME_BAD_TOKEN) {
		/* A token has no shape by which to tell that only half of it is there yet. */
		op->verdict.outcome = op->credential.recent ? OUTCOME_TRANSIENT : OUTCOME_DENIED;
	}
	op_finish(op);
}

static void keep_token(struct op *op)
{
	op->reply.token = op->call->token;
	op->reply.supplied = true;
	op_finish(op);
}

static void on_token_read(struct op *op)
{
	const char *token = buf_str(&op->credential.text);

	if (op->verdict.outcome != OUTCOME_OK)
		op_finish(op);
	else if (streq(token, op->call->token))
		keep_token(op);
	else if (!op_refuses_token(op, token))
		vault_look_up(op, token, on_token_looked_up);
}

static void login_token(struct op *op)
{
	if (op_has_token(op))
		op_read_token(op, on_token_read);
	else
		vault_login_by_proxy(op);
}

/* A body with the auth's own `key`, if it has one. */
static json_t *body_with(const struct op *op, const char *key)
{
	return json_pack("{s:O*}", key, json_object_get(op->call->auth, key));
}

static void on_jwt_read(struct op *op)
{
	const char *text = buf_str(&op->credential.text);
	AUTO_JSON json_t *claims = credential_jwt_claims(text);
	AUTO_JSON json_t *body = body_with(op, "role");
	AUTO_JSON json_t *jwt = json_text(text);

	json_object_set(body, "jwt", jwt);
	if (op->verdict.outcome != OUTCOME_OK)
		op_finish(op);
	else if (!claims)
		op_fail(op, OUTCOME_TRANSIENT, "%s is not a whole JWT", op->credential.source);
	else
		vault_post_login(op, body, jwt, VAULT_LOGIN, op_finish);
}

static void login_jwt(struct op *op)
{
	op_read_token(op, on_jwt_read);
}

static void login_cert(struct op *op)
{
	AUTO_JSON json_t *body = body_with(op, "name");

	if (json_get_str(op->remote->cluster.server, "client_cert"))
		vault_post_login(op, body, NULL, VAULT_LOGIN, op_finish);
	else
		op_fail(op, OUTCOME_DENIED, "it needs client_cert and client_key");
}

static const struct {
	const char *name;
	op_step *login;
	bool for_sandboxes;
} methods[] = {
	{ "none", login_none, false },
	{ "token", login_token, true },
	{ "approle", vault_login_approle, false },
	{ "jwt", login_jwt, true },
	{ "kubernetes", login_jwt, true },
	{ "cert", login_cert, false },
};

void vault_login(struct op *op)
{
	const char *name = json_get_str(op->call->auth, "method");

	for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
		if (!streq(name ? name : "none", methods[i].name))
			continue;
		if (op->remote->sandboxed && !methods[i].for_sandboxes)
			op_fail(op, OUTCOME_DENIED,
				"a sandboxed task needs a jwt, kubernetes or token login of its "
				"own");
		else
			methods[i].login(op);
		return;
	}
	op_fail(op, OUTCOME_DENIED, "no such auth method");
}
