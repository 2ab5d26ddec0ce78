/* The record of a login. Nothing is sent for a restored one until login_resume(). */
#include "backend/lease/login.h"
#include "backend/lease/stored.h"

json_t *login_to_json(const struct login *login)
{
	return json_pack("{s:I, s:O, s:O*, s:o, s:b, s:b, s:b}", "serial",
			 (json_int_t)login->serial, "server", login->server->json, "auth",
			 login->auth, "scope", json_text(login->scope), "own", login->own,
			 "exclusive", login->exclusive, "closed", login->closed);
}

json_t *token_to_json(const struct token *token)
{
	json_t *json = json_pack("{s:o, s:b}", "text", json_text(token->text), "supplied",
				 token->supplied);

	stored_set_term(json, &token->term);
	stored_set_number(json, "uses", token->uses);
	if (token->uses)
		stored_set_number(json, "uses_left",
				  token->uses_left - (int64_t)token->spenders * CALL_MOST_USES);
	return json;
}

void login_save(struct login *login)
{
	json_t *tokens = json_array(), *json = NULL;
	struct token *token;

	login->dirty = false;
	LIST_FOREACH(token, &login->tokens, link) {
		json_t *entry;

		if (token->ended)
			continue;
		entry = token_to_json(token);
		stored_set_flag(entry, "current", token == login->current);
		json_array_append_new(tokens, entry);
	}
	if (json_array_size(tokens))
		json = json_pack("{s:o, s:O, s:o}", "login", login_to_json(login), "tokens", tokens,
				 "task", json_text(login->task));
	json_decref(tokens);
	stored_put(login->engine, "login", login->serial, json, &login->recorded);
}

bool login_json_is_valid(const json_t *json)
{
	enum provider_kind kind;

	return stored_serial(json) && json_get_str(json, "scope") &&
	       provider_parse(json_get_str(json_object_get(json, "server"), "provider"), &kind);
}

struct login *login_from_json(struct engine *engine, json_t *json)
{
	uint64_t serial = stored_serial(json);
	struct login *login = map_get(&engine->logins, &serial, sizeof(serial));

	if (!login_json_is_valid(json))
		return NULL;
	if (!login) {
		struct server *server = server_acquire(engine, json_object_get(json, "server"));

		login = login_new(server, serial, json_object_get(json, "auth"),
				  json_get_str(json, "scope"), json_get_bool(json, "own"));
		server_release(server);
		login->exclusive = json_get_bool(json, "exclusive");
		login->restored = true;
	}
	if (login->restored && json_get_bool(json, "closed")) {
		login->closed = true;
		if (map_get_str(&engine->open_logins, login->identity) == login)
			map_remove_str(&engine->open_logins, login->identity);
	}
	/* At every mention: a namesake that took its place may have turned out to be closed. */
	if (!login->closed && !map_get_str(&engine->open_logins, login->identity))
		map_put_str(&engine->open_logins, login->identity, login);
	return login;
}

static void restore_uses(struct token *token, const json_t *json)
{
	token->uses = stored_number(json, "uses");
	token->uses_left = stored_number(json, "uses_left");
}

struct token *token_from_json(struct login *login, const json_t *json,
			      const struct stored_record *record)
{
	const char *text = json_get_str(json, "text");
	struct token *token;

	if (!login || !text)
		return NULL;
	token = token_find(login, text);
	if (!token) {
		token = token_new(login, text, stored_term(json, record),
				  json_get_bool(json, "supplied"));
		token->doubted = !token->term.final;
		restore_uses(token, json);
	}
	return token;
}

/* The login's record is lost, or still to come: a lease's copy of the token may be outdated. */
void token_restore_bound(struct token *token, msec_t end)
{
	if (token->doubted && end < NEVER)
		token->term.end = msec_max(token->term.end, end);
}

bool login_restore(struct engine *engine, const struct stored_record *record)
{
	json_t *about = json_object_get(record->json, "login"), *entry;
	struct login *login;
	size_t i;

	if (!stored_is(record, "login", stored_serial(about)))
		return false;
	login = login_from_json(engine, about);
	if (!login || !login->restored || login->recorded)
		return login != NULL;
	login->recorded = true;

	engine_set_text(&login->task, json_get_str(record->json, "task"));
	json_array_foreach(json_object_get(record->json, "tokens"), i, entry) {
		struct token *token = token_from_json(login, entry, record);

		if (!token)
			continue;
		token->term = stored_term(entry, record);
		token->doubted = false;
		restore_uses(token, entry);
		if (json_get_bool(entry, "current")) {
			login->current = token;
			login->recheck = token->supplied && *token->text;
		}
	}
	return true;
}
