/*
 * A supplied token that comes in a response-wrapping token. That can be unwrapped only once, and
 * any other use spends it too. So the result goes into the login state:
 *   wrapper    the hash of the wrapping token
 *   token      what that held
 */
#include "backend/provider/vault/wrapped.h"

#include "backend/base/digest.h"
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
	else if (rc->verdict.outcome == OUTCOME_DENIED && rc->credential.recent)
		rc->verdict.outcome = OUTCOME_TRANSIENT; /* it may be half written */
	if (rc->verdict.outcome != OUTCOME_OK) {
		verdict_append(&rc->verdict, ", unwrapping %s", rc->credential.source);
		remote_finish(rc);
		return;
	}
	state = json_pack("{s:s, s:o}", "wrapper", hash_wrapper(rc).hex, "token", json_text(token));
	json_object_set(vault_of(rc)->unwrapped, hash_wrapper(rc).hex, state);
	use(rc, state);
}

/* Logins with one wrapping token take turns, so that the later find what the first got. */
static void unwrap(struct remote_call *rc)
{
	const struct digest wrapper = hash_wrapper(rc);
	json_t *given = rc->call->login_state;
	json_t *known = streq(json_get_str(given, "wrapper"), wrapper.hex)
				? given
				: json_object_get(vault_of(rc)->unwrapped, wrapper.hex);
	struct vault_request request = {
		.method = "POST",
		.path = "sys/wrapping/unwrap",
		.token = buf_str(&rc->credential.text),
		.purpose = VAULT_TO_LOG_IN,
		.pace = VAULT_SPEND,
	};

	if (known)
		use(rc, known);
	else if (!remote_refuses_token(rc, request.token) && remote_lead(rc, wrapper.hex, unwrap))
		vault_send_request(rc, &request, on_unwrapped);
}

/* The file may be removed or emptied once its token is spent. */
static void on_wrapper_read(struct remote_call *rc)
{
	vault_wrapper_unpack(&rc->credential.text);
	if (rc->verdict.outcome == OUTCOME_OK)
		unwrap(rc);
	else if (rc->call->login_state)
		use(rc, rc->call->login_state);
	else
		remote_finish(rc);
}

void vault_login_wrapped(struct remote_call *rc)
{
	remote_read_token(rc, on_wrapper_read);
}
