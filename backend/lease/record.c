/*
 * Writing the engine's records; restore.c reads them. A secret's record repeats the server, the
 * login and the token of each lease, so that it can be renewed and revoked with nothing else.
 * Names hold only a serial: a hash of a token or a parameter could be guessed at.
 */
#include "backend/lease/core.h"

#include <inttypes.h>
#include <stdio.h>

static json_t *login_json(const struct login *login)
{
	return json_pack("{s:I, s:O, s:O*, s:o, s:b, s:b, s:b}", "serial",
			 (json_int_t)login->serial, "server", login->server->json, "auth",
			 login->auth, "scope", json_text(login->scope), "own", login->own,
			 "exclusive", login->exclusive, "closed", login->closed);
}

static void set_flag(json_t *object, const char *key, bool on)
{
	if (on)
		json_object_set_new(object, key, json_true());
}

static void set_number(json_t *object, const char *key, int64_t number)
{
	if (number)
		json_object_set_new(object, key, json_integer(number));
}

static void set_text(json_t *object, const char *key, const char *text)
{
	if (text)
		json_object_set_new(object, key, json_text(text));
}

static json_t *term_json(const struct term *term)
{
	json_t *json = json_pack("{s:I, s:I, s:o, s:I, s:i, s:b}", "start", (json_int_t)term->start,
				 "granted_at", (json_int_t)term->granted_at, "end",
				 term->end < NEVER ? json_integer(term->end) : json_null(),
				 "ttl_ms", (json_int_t)term->ttl_ms, "jitter", (int)term->jitter,
				 "final", term->final);

	set_number(json, "server_end", term->server_end);
	return json;
}

static json_t *token_json(const struct token *token)
{
	json_t *json = json_pack("{s:o, s:b, s:o}", "text", json_text(token->text), "supplied",
				 token->supplied, "term", term_json(&token->term));

	set_number(json, "uses", token->uses);
	if (token->uses)
		set_number(json, "uses_left",
			   token->uses_left - (int64_t)token->spenders * CALL_MOST_USES);
	return json;
}

static json_t *lease_json(struct lease *lease)
{
	const struct secret *secret = lease->secret;
	json_t *json = json_object();

	lease->recorded_held = lease_is_held(lease);
	set_number(json, "serial", (int64_t)lease->serial);
	set_flag(json, "current", lease == secret->current);
	set_flag(json, "incoming", lease == secret->incoming);
	/* A token that was fetched as a secret is needed for its own revocation. */
	if (lease == secret->current || lease == secret->incoming || lease->recorded_held ||
	    json_object_get(lease->value, "auth"))
		json_object_set(json, "value", lease->value);
	if (!lease->minted)
		return json;
	json_object_set_new(json, "term", term_json(&lease->term));
	set_text(json, "id", lease->id);
	set_text(json, "error", lease->error);
	set_flag(json, "outlives_token", lease->outlives_token);
	set_flag(json, "doubted", lease->doubt);
	set_flag(json, "held", lease->recorded_held);
	set_number(json, "held_until", lease->grace_until > timer_now() ? lease->grace_until : 0);
	set_flag(json, "revoke_unheld", lease->revoke == REVOKE_UNHELD);
	set_flag(json, "revoke_now", lease->revoke == REVOKE_NOW);
	if (lease->token) {
		json_object_set_new(json, "token", token_json(lease->token));
		if (lease->token->login != secret->share->login)
			json_object_set_new(json, "login", login_json(lease->token->login));
	}
	return json;
}

static json_t *secret_json(struct secret *secret)
{
	const struct share *share = secret->share;
	json_t *json = json_object(), *leases = json_array();
	struct lease *lease;

	set_number(json, "serial", (int64_t)secret->serial);
	set_text(json, "owner", secret->owner->id);
	set_text(json, "task", secret->owner->task);
	set_flag(json, "closed", secret->owner->closed);
	json_object_set_new(json, "query", query_to_json(&share->query));
	set_text(json, "canonical_path", share->canonical_path);
	if (share->login)
		json_object_set_new(json, "login", login_json(share->login));
	set_flag(json, "replace", secret->replace);
	set_flag(json, "missing", secret->verdict == SECRET_MISSING);
	set_flag(json, "denied", secret->verdict == SECRET_DENIED);
	set_flag(json, "withdrawn", secret->withdrawn);
	set_number(json, "trouble_since", secret->trouble_since);
	set_text(json, "error", secret->error);
	LIST_FOREACH(lease, &secret->leases, of_secret)
		json_array_append_new(leases, lease_json(lease));
	json_object_set_new(json, "leases", leases);
	return json;
}

/* Takes `json`; NULL removes the record. */
static uint64_t save(struct engine *engine, const char *kind, uint64_t serial, json_t *json,
		     bool *recorded)
{
	struct records *records = engine->host.records;
	char name[RECORD_NAME_SIZE];
	uint64_t ticket = 0;

	record_name(name, kind, serial);
	if (json) {
		set_number(json, "format", RECORD_FORMAT);
		ticket = records->put(records, name, json);
	} else if (*recorded) {
		records->remove(records, name);
	}
	*recorded = json != NULL;
	json_decref(json);
	return ticket;
}

const char *record_name(char name[RECORD_NAME_SIZE], const char *kind, uint64_t serial)
{
	snprintf(name, RECORD_NAME_SIZE, "%s-%014" PRIx64, kind, serial);
	return name;
}

uint64_t record_save_secret(struct secret *secret)
{
	/* An optional secret that is known to be missing lets its task start during an outage. */
	bool keep = !LIST_EMPTY(&secret->leases) || secret->verdict == SECRET_MISSING;

	secret->dirty = false;
	return save(secret->owner->engine, "secret", secret->serial,
		    keep ? secret_json(secret) : NULL, &secret->recorded);
}

void record_save_login(struct login *login)
{
	json_t *tokens = json_array(), *json = NULL;
	struct token *token;

	login->dirty = false;
	LIST_FOREACH(token, &login->tokens, link) {
		json_t *entry;

		if (token->ended)
			continue;
		entry = token_json(token);
		set_flag(entry, "current", token == login->current);
		json_array_append_new(tokens, entry);
	}
	if (json_array_size(tokens))
		json = json_pack("{s:o, s:O, s:o}", "login", login_json(login), "tokens", tokens,
				 "task", json_text(login->task));
	json_decref(tokens);
	save(login->engine, "login", login->serial, json, &login->recorded);
}
