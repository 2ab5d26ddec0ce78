/*
 * A supplied token may come in a response-wrapping token, which looks like any other. That can be
 * unwrapped only once, and any other use spends it too. So Vault is asked first, and the result
 * goes into the login state:
 *
 *   wrapper    the hash of the wrapping token
 *   token      what that held
 */
#include "backend/provider/vault/wrapped.h"

#include "backend/base/digest.h"
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

void vault_wrapper_unpack(struct buf *text)
{
	struct err err;
	AUTO_JSON json_t *json = json_parse(buf_str(text), text->len, &err);

	if (!json_get_str(json, "token"))
		return;
	buf_truncate(text, 0);
	buf_add_str(text, json_get_str(json, "token"));
}

static struct digest hash_wrapper(const struct remote_call *rc)
{
	return digest_bytes(NULL, buf_str(&rc->credential.text), rc->credential.text.len);
}

static void use(struct remote_call *rc, json_t *state)
{
	rc->reply.login_state = json_incref(state);
	remote_read_credential(rc, NULL, json_get_str(state, "token"), vault_take_token);
}

static void on_unwrapped(struct remote_call *rc)
{
	const json_t *body = vault_call(rc)->answer.body;
	const char *token = json_get_str(json_object_get(body, "auth"), "client_token");
	AUTO_JSON json_t *state = NULL;

	if (!token) /* as a sink wraps it */
		token = json_get_str(json_object_get(body, "data"), "token");
	if (rc->verdict.outcome == OUTCOME_OK && !token)
		verdict_set(&rc->verdict, OUTCOME_DENIED, "what was wrapped is not a token");
	if (rc->verdict.outcome != OUTCOME_OK) {
		verdict_append(&rc->verdict, ", unwrapping %s", rc->credential.source);
		remote_finish(rc);
		return;
	}
	state = json_pack("{s:s, s:o}", "wrapper", hash_wrapper(rc).hex, "token", json_text(token));
	json_object_set(vault_of(rc)->unwrapped, hash_wrapper(rc).hex, state);
	use(rc, state);
}

static void on_asked(struct remote_call *rc)
{
	if (rc->verdict.outcome == OUTCOME_OK) {
		vault_unwrap(rc, on_unwrapped);
	} else if (!vault_is_no_wrapper(&rc->verdict)) {
		remote_finish(rc);
	} else {
		rc->verdict = (struct verdict){ .outcome = OUTCOME_OK };
		remote_dismiss(rc, &rc->verdict);
		vault_take_token(rc);
	}
}

/* Logins with one token take turns, so that the later find what the first got. */
static void examine(struct remote_call *rc)
{
	const struct digest wrapper = hash_wrapper(rc);
	const char *token = buf_str(&rc->credential.text);
	json_t *given = rc->call->login_state;
	json_t *known = streq(json_get_str(given, "wrapper"), wrapper.hex)
				? given
				: json_object_get(vault_of(rc)->unwrapped, wrapper.hex);

	if (known)
		use(rc, known);
	else if (rc->heard || streq(token, rc->call->token) || !credential_is_token(token))
		vault_take_token(rc);
	else if (remote_lead(rc, wrapper.hex, examine))
		vault_ask_if_wrapper(rc, on_asked);
}

/* The file may be removed or emptied once its wrapping token is spent. */
void vault_take_wrapped_token(struct remote_call *rc)
{
	vault_wrapper_unpack(&rc->credential.text);
	if (rc->verdict.outcome == OUTCOME_OK)
		examine(rc);
	else if (rc->call->login_state)
		use(rc, rc->call->login_state);
	else
		remote_finish(rc);
}
