/*
 * AppRole. Five failed logins lock a role out for every host, so a refused secret ID is not tried
 * again. A role's refusals are in a file that the processes of one state directory share:
 *   noted_at    wall time; of two copies the later counts
 *   refused     hashes of the secret IDs that were refused, and `refused_at`, when the last was
 *
 * A wrapped secret ID can be unwrapped only once. It is a secret, so it goes into the login state:
 *   role, wrapper    hashes of the role ID and of the wrapping token
 *   secret_id        what that held, and `noted_at`, when it was unwrapped
 */
#include "backend/base/digest.h"
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

#include <string.h>

#define FILE_FORMAT 1
#define MOST_REFUSALS 4
/* Vault forgets a role's failures 15 minutes after the last. */
#define REFUSALS_COUNT_FOR (16 * MINUTE)

/* Each role's file as this process last saw it, which also serves where the disk does not. */
static json_t *refusals_by_role;

static struct digest digest_of(const char *text)
{
	return digest_bytes(NULL, text, strlen(text));
}

/* Keeps the later of `copy` and what `by_role` has for this role, and returns it; or NULL. */
static json_t *latest(struct remote_call *rc, json_t *by_role, json_t *copy)
{
	struct digest role = digest_of(vault_call(rc)->role_id);

	if (json_get_int(copy, "noted_at", 0) >
	    json_get_int(json_object_get(by_role, role.hex), "noted_at", 0))
		json_object_set(by_role, role.hex, copy);
	return json_object_get(by_role, role.hex);
}

/* Later than `last`, whatever the clock has done. */
static json_int_t time_after(const json_t *last)
{
	return msec_max(clock_wall(), json_get_int(last, "noted_at", 0) + 1);
}

/* Those that Vault still counts, or NULL. */
static json_t *refused_ids(struct remote_call *rc, msec_t *until)
{
	const json_t *refusals = latest(rc, refusals_by_role, NULL);

	*until = json_get_int(refusals, "refused_at", 0) + REFUSALS_COUNT_FOR;
	if (clock_wall() >= *until || clock_wall() < *until - 2 * REFUSALS_COUNT_FOR)
		return NULL;
	return json_object_get(refusals, "refused");
}

static void finish(void *rc)
{
	remote_finish(rc);
}

static void write_refusals_and_finish(struct remote_call *rc, json_t *refused)
{
	AUTO_JSON json_t *refusals =
		json_pack("{s:i, s:I, s:O*, s:I}", "format", FILE_FORMAT, "noted_at",
			  time_after(latest(rc, refusals_by_role, NULL)), "refused", refused,
			  "refused_at", (json_int_t)clock_wall());

	latest(rc, refusals_by_role, refusals);
	if (vault_call(rc)->refusals_file)
		shared_file_write(vault_call(rc)->refusals_file, refusals, finish);
	else
		remote_finish(rc);
}

static void on_answered(struct remote_call *rc)
{
	int status = vault_call(rc)->answer.status;
	msec_t until;
	json_t *before = refused_ids(rc, &until);
	AUTO_JSON json_t *refused = json_array();

	if (rc->verdict.outcome == OUTCOME_OK && before) {
		write_refusals_and_finish(rc, NULL);
		return;
	}
	if (rc->verdict.outcome == OUTCOME_DENIED && status == 400) {
		rc->verdict.reason = REASON_WRONG_CREDENTIAL;
		json_array_extend(refused, before);
		json_array_append_new(refused,
				      json_string(digest_of(vault_call(rc)->secret_id).hex));
		write_refusals_and_finish(rc, refused);
		return;
	}
	if (status == 403) {
		/* Neither of these counts as a failure. */
		verdict_append(&rc->verdict,
			       "; the role is locked out, or there is no such auth mount");
		rc->verdict.reason = REASON_LOCKED_OUT;
	} else if (rc->verdict.outcome == OUTCOME_OUTAGE) {
		remote_dismiss(rc, &rc->verdict);
	}
	remote_finish(rc);
}

/* Sets the verdict and returns true if a login now could bring the role nearer to a lockout. */
static bool must_hold_back(struct remote_call *rc)
{
	msec_t until;
	const json_t *refused = refused_ids(rc, &until), *hash;
	struct digest secret = digest_of(vault_call(rc)->secret_id);
	char when[CLOCK_TEXT_SIZE];
	bool known = false;
	size_t index;

	json_array_foreach(refused, index, hash)
		known |= streq(json_string_value(hash), secret.hex);
	if (!known && json_array_size(refused) < MOST_REFUSALS)
		return false;
	verdict_set(&rc->verdict, OUTCOME_DENIED,
		    "invalid role or secret ID (400); so as not to lock the role out, %s until %s",
		    known ? "only a new secret ID will be tried" : "no login will be tried",
		    clock_format_wall(until, when));
	rc->verdict.reason = REASON_WRONG_CREDENTIAL;
	return true;
}

static void log_in(struct remote_call *rc, const char *secret_id)
{
	struct vault_call *own = vault_call(rc);
	AUTO_JSON json_t *body = json_pack("{s:o}", "role_id", json_text(own->role_id));

	own->secret_id = xstrdup(secret_id);
	if (*secret_id)
		json_object_set_new(body, "secret_id", json_text(secret_id));
	if (must_hold_back(rc))
		remote_finish(rc);
	else
		vault_post_login(rc, body, body, VAULT_SPEND, on_answered);
}

static void on_unwrapped(struct remote_call *rc)
{
	const json_t *data = json_object_get(vault_call(rc)->answer.body, "data");
	const char *secret_id = json_get_str(data, "secret_id");
	json_t *unwrapped = vault_of(rc)->unwrapped;

	if (rc->verdict.outcome == OUTCOME_OK && !secret_id)
		verdict_set(&rc->verdict, OUTCOME_DENIED, "what was wrapped is not a secret ID");
	if (rc->verdict.outcome != OUTCOME_OK || !secret_id) {
		verdict_append(&rc->verdict, ", unwrapping %s", rc->credential.source);
		remote_finish(rc);
		return;
	}
	rc->reply.login_state = json_pack(
		"{s:s, s:s, s:o, s:I}", "role", digest_of(vault_call(rc)->role_id).hex, "wrapper",
		digest_of(buf_str(&rc->credential.text)).hex, "secret_id", json_text(secret_id),
		"noted_at", time_after(latest(rc, unwrapped, NULL)));
	latest(rc, unwrapped, rc->reply.login_state);
	log_in(rc, secret_id);
}

/* The file may be removed or emptied once its token is spent. */
static void unwrap(struct remote_call *rc)
{
	const char *wrapper = buf_str(&rc->credential.text);
	json_t *given = rc->call->login_state;
	bool fits = streq(json_get_str(given, "role"), digest_of(vault_call(rc)->role_id).hex);
	json_t *state = latest(rc, vault_of(rc)->unwrapped, fits ? given : NULL);
	const char *kept = json_get_str(state, "secret_id");

	if (kept && (rc->verdict.outcome != OUTCOME_OK ||
		     streq(json_get_str(state, "wrapper"), digest_of(wrapper).hex))) {
		if (!json_equal(state, given))
			rc->reply.login_state = json_incref(state);
		log_in(rc, kept);
	} else if (rc->verdict.outcome != OUTCOME_OK) {
		remote_finish(rc);
	} else if (!remote_refuses_token(rc, wrapper)) {
		vault_unwrap(rc, on_unwrapped);
	}
}

/* IDs are UUIDs unless an operator chose them, and a short one may look like a UUID's start. */
static bool was_read_whole(struct remote_call *rc)
{
	const struct credential *id = &rc->credential;

	if (rc->verdict.outcome == OUTCOME_OK && credential_is_partial_uuid(buf_str(&id->text)) &&
	    (id->recent || id->text.len > 8))
		verdict_set(&rc->verdict, OUTCOME_TRANSIENT, "%s holds only part of an ID",
			    id->source);
	return rc->verdict.outcome == OUTCOME_OK;
}

static void on_secret_id_read(struct remote_call *rc)
{
	if (vault_call(rc)->auth.secret_id_wrapped)
		unwrap(rc);
	else if (was_read_whole(rc))
		log_in(rc, buf_str(&rc->credential.text));
	else
		remote_finish(rc);
}

static void on_refusals_read(void *context, json_t *refusals)
{
	struct remote_call *rc = context;
	const char *file = vault_call(rc)->auth.secret_id_file;

	if (!refusals_by_role)
		refusals_by_role = json_object();
	if (json_get_int(refusals, "format", 0) == FILE_FORMAT)
		latest(rc, refusals_by_role, refusals);
	if (file)
		remote_read_credential(rc, file, NULL, on_secret_id_read);
	else
		log_in(rc, "");
}

/* One login at a time for each role, so that each knows how the last one went. */
static void take_turn(struct remote_call *rc)
{
	struct vault_call *own = vault_call(rc);
	AUTO_FREE char *topic = xasprintf("approle-%s", digest_of(own->role_id).hex);

	if (rc->heard) {
		rc->verdict = *rc->heard;
		remote_finish(rc);
	} else if (remote_lead(rc, topic, take_turn) &&
		   !(own->refusals_file = shared_file_take(topic, on_refusals_read, rc))) {
		on_refusals_read(rc, NULL);
	}
}

static void on_role_id_read(struct remote_call *rc)
{
	if (!was_read_whole(rc)) {
		remote_finish(rc);
		return;
	}
	vault_call(rc)->role_id = buf_take(&rc->credential.text);
	take_turn(rc);
}

void vault_login_approle(struct remote_call *rc)
{
	const char *file = vault_call(rc)->auth.role_id_file;

	if (file)
		remote_read_credential(rc, file, NULL, on_role_id_read);
	else
		remote_fail(rc, OUTCOME_DENIED, "it needs role_id_file");
}
