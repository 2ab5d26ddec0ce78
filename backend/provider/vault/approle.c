/*
 * AppRole. Five failed logins lock a role out for every host, so refusals are noted and not
 * repeated. A wrapped secret ID can be unwrapped only once, so it is noted too.
 *
 * The notes on a role are kept in the provider, for all its logins, and travel in the memo:
 *   role        a hash of the role ID
 *   noted_at    wall time; of two sets of notes the later counts
 *   refused     hashes of the secret IDs that were refused, and `refused_at`, when the last was
 *   wrapper     a hash of a wrapping token, and `secret_id`, what it held
 * The refusals are also posted in a notice, for other processes.
 */
#include "backend/base/digest.h"
#include "backend/provider/credential.h"
#include "backend/provider/vault/vault.h"

#include <string.h>

#define NOTICE_FORMAT 1
#define MOST_REFUSALS 4
/* Vault forgets a role's failures 15 minutes after the last. */
#define REFUSALS_COUNT_FOR (16 * MINUTE)

static struct digest digest_of(const char *text)
{
	return digest_bytes(NULL, text, strlen(text));
}

static json_t *notes_of(struct op *op)
{
	struct digest role = digest_of(vault_op(op)->role_id);
	json_t *notes = json_object_get(vault_of(op)->approles, role.hex), *memo = op->call->memo;

	if (streq(json_get_str(memo, "role"), role.hex) &&
	    json_get_int(memo, "noted_at", 0) > json_get_int(notes, "noted_at", 0))
		notes = json_deep_copy(memo);
	else
		notes = notes ? json_incref(notes) : json_pack("{s:s}", "role", role.hex);
	json_object_set_new(vault_of(op)->approles, role.hex, notes);
	return notes;
}

static void publish_notes(struct op *op, json_t *notes)
{
	/* Later than before, whatever the clock has done. */
	json_object_set_new(
		notes, "noted_at",
		json_integer(msec_max(clock_wall(), json_get_int(notes, "noted_at", 0) + 1)));
	json_decref(op->reply.memo);
	op->reply.memo = json_deep_copy(notes);
}

static void finish(void *op)
{
	op_finish(op);
}

static void post_refusals_and_finish(struct op *op, json_t *notes)
{
	AUTO_JSON json_t *content = NULL;

	publish_notes(op, notes);
	content = json_pack("{s:i, s:O, s:O*, s:O*}", "format", NOTICE_FORMAT, "noted_at",
			    json_object_get(notes, "noted_at"), "refused",
			    json_object_get(notes, "refused"), "refused_at",
			    json_object_get(notes, "refused_at"));
	if (vault_op(op)->notice)
		notice_write(vault_op(op)->notice, content, finish);
	else
		op_finish(op);
}

static void on_answered(struct op *op)
{
	json_t *notes = notes_of(op);
	int status = vault_op(op)->answer.status;

	if (op->verdict.outcome == OUTCOME_OK && json_object_del(notes, "refused") == 0) {
		post_refusals_and_finish(op, notes);
		return;
	}
	if (op->verdict.outcome == OUTCOME_DENIED && status == 400) {
		if (!json_is_array(json_object_get(notes, "refused")))
			json_object_set_new(notes, "refused", json_array());
		json_array_append_new(json_object_get(notes, "refused"),
				      json_string(digest_of(vault_op(op)->secret_id).hex));
		json_object_set_new(notes, "refused_at", json_integer(clock_wall()));
		post_refusals_and_finish(op, notes);
		return;
	}
	if (status == 403) {
		/* Neither of these counts as a failure. */
		verdict_append(&op->verdict,
			       "; the role is locked out, or there is no such auth mount");
	} else if (op->verdict.outcome == OUTCOME_OUTAGE) {
		op_dismiss(op, &op->verdict);
	}
	op_finish(op);
}

/* Sets the verdict and returns true if a login now could bring the role nearer to a lockout. */
static bool must_hold_back(struct op *op, json_t *notes)
{
	const json_t *refused = json_object_get(notes, "refused"), *hash;
	struct digest secret = digest_of(vault_op(op)->secret_id);
	msec_t until = json_get_int(notes, "refused_at", 0) + REFUSALS_COUNT_FOR;
	char when[CLOCK_TEXT_SIZE];
	bool known = false;
	size_t index;

	if (clock_wall() >= until || clock_wall() < until - 2 * REFUSALS_COUNT_FOR) {
		json_object_del(notes, "refused");
		return false;
	}
	json_array_foreach(refused, index, hash)
		known |= streq(json_string_value(hash), secret.hex);
	if (!known && json_array_size(refused) < MOST_REFUSALS)
		return false;
	verdict_set(&op->verdict, OUTCOME_DENIED,
		    "invalid role or secret ID (400); so as not to lock the role out, %s until %s",
		    known ? "only a new secret ID will be tried" : "no login will be tried",
		    clock_format_wall(until, when));
	return true;
}

static void log_in(struct op *op, const char *secret_id)
{
	struct vault_op *own = vault_op(op);
	AUTO_JSON json_t *body = json_pack("{s:o}", "role_id", json_text(own->role_id));

	own->secret_id = xstrdup(secret_id);
	if (*secret_id)
		json_object_set_new(body, "secret_id", json_text(secret_id));
	if (must_hold_back(op, notes_of(op)))
		op_finish(op);
	else
		vault_post_login(op, body, body, VAULT_SPEND, on_answered);
}

static void on_unwrapped(struct op *op)
{
	const json_t *data = json_object_get(vault_op(op)->answer.body, "data");
	const char *secret_id = json_get_str(data, "secret_id");
	json_t *notes = notes_of(op);

	if (op->verdict.outcome == OUTCOME_OK && !secret_id)
		verdict_set(&op->verdict, OUTCOME_DENIED, "what was wrapped is not a secret ID");
	if (op->verdict.outcome != OUTCOME_OK || !secret_id) {
		verdict_append(&op->verdict, ", unwrapping %s", op->credential.source);
		op_finish(op);
		return;
	}
	json_object_set_new(notes, "wrapper",
			    json_string(digest_of(buf_str(&op->credential.text)).hex));
	json_object_set_new(notes, "secret_id", json_text(secret_id));
	publish_notes(op, notes);
	log_in(op, secret_id);
}

/* The file may be removed or emptied once its token is spent. */
static void unwrap(struct op *op)
{
	const char *wrapper = buf_str(&op->credential.text);
	json_t *notes = notes_of(op);
	const char *kept = json_get_str(notes, "secret_id");
	struct vault_request request = {
		.method = "POST",
		.path = "sys/wrapping/unwrap",
		.token = wrapper,
		.ask = VAULT_ASK_LOGIN,
		.pace = VAULT_SPEND,
	};

	if (kept && (op->verdict.outcome != OUTCOME_OK ||
		     streq(json_get_str(notes, "wrapper"), digest_of(wrapper).hex))) {
		if (!json_equal(notes, op->call->memo))
			publish_notes(op, notes);
		log_in(op, kept);
	} else if (op->verdict.outcome != OUTCOME_OK) {
		op_finish(op);
	} else if (!op_refuses_token(op, wrapper)) {
		vault_ask(op, &request, on_unwrapped);
	}
}

/* IDs are UUIDs unless an operator chose them, and a short choice may look like the start of one.
 */
static bool was_read_whole(struct op *op)
{
	const struct op_credential *id = &op->credential;

	if (op->verdict.outcome == OUTCOME_OK && credential_is_partial_uuid(buf_str(&id->text)) &&
	    (id->recent || id->text.len > 8))
		verdict_set(&op->verdict, OUTCOME_TRANSIENT, "%s holds only part of an ID",
			    id->source);
	return op->verdict.outcome == OUTCOME_OK;
}

static void on_secret_id_read(struct op *op)
{
	if (json_get_bool(op->call->auth, "secret_id_wrapped"))
		unwrap(op);
	else if (was_read_whole(op))
		log_in(op, buf_str(&op->credential.text));
	else
		op_finish(op);
}

static void on_notice_taken(void *context, json_t *posted)
{
	struct op *op = context;
	const char *file = json_get_str(op->call->auth, "secret_id_file");
	json_t *notes = notes_of(op);

	if (json_get_int(posted, "format", 0) == NOTICE_FORMAT &&
	    json_get_int(posted, "noted_at", 0) > json_get_int(notes, "noted_at", 0)) {
		json_object_del(notes, "refused");
		json_object_update(notes, posted);
	}
	if (file)
		op_read_credential(op, file, NULL, on_secret_id_read);
	else
		log_in(op, "");
}

/* One login at a time for each role, so that each knows how the last one went. */
static void take_turn(struct op *op)
{
	struct vault_op *own = vault_op(op);
	AUTO_FREE char *topic = xasprintf("approle-%s", digest_of(own->role_id).hex);

	if (op->heard) {
		op->verdict = *op->heard;
		op_finish(op);
	} else if (op_lead(op, topic, take_turn) &&
		   !(own->notice = notice_take(topic, on_notice_taken, op))) {
		on_notice_taken(op, NULL);
	}
}

static void on_role_id_read(struct op *op)
{
	if (!was_read_whole(op)) {
		op_finish(op);
		return;
	}
	vault_op(op)->role_id = buf_take(&op->credential.text);
	take_turn(op);
}

void vault_login_approle(struct op *op)
{
	const char *file = json_get_str(op->call->auth, "role_id_file");

	if (file)
		op_read_credential(op, file, NULL, on_role_id_read);
	else
		op_fail(op, OUTCOME_DENIED, "it needs role_id_file");
}
