/*
 * What a provider asks to have remembered between logins: refused credentials, an unwrapped secret
 * id. It is about the credential, so it outlives every token, task and `run` that uses that.
 */
#include "backend/lease/login.h"
#include "backend/lease/stored.h"

#define KEEP_UNUSED_MS (32 * DAY)
#define STATE_FIELD "memo"

struct login_state {
	uint64_t serial;
	char *key;
	json_t *json;
	msec_t used_at;
};

static void state_free(void *pointer)
{
	struct login_state *state = pointer;

	json_decref(state->json);
	free(state->key);
	free(state);
}

static void forget(struct engine *engine, struct login_state *state)
{
	stored_put(engine, "login", state->serial, NULL, &(bool){ true });
	state_free(map_remove_str(&engine->login_states, state->key));
}

static struct login_state *state_new(struct engine *engine, const char *key, uint64_t serial)
{
	struct login_state *state = NEW(struct login_state);

	state->serial = serial;
	state->key = xstrdup(key);
	map_put_str(&engine->login_states, key, state);
	return state;
}

static struct login_state *state_of(const struct login *login)
{
	return map_get_str(&login->engine->login_states, login->state_key);
}

json_t *login_state_get(const struct login *login)
{
	const struct login_state *state = state_of(login);

	return state ? state->json : NULL;
}

void login_state_update(const struct login *login, const struct reply *reply)
{
	struct engine *engine = login->engine;
	struct records *records = engine->host.records;
	bool differs =
		reply->login_state && !json_equal(reply->login_state, login_state_get(login));
	struct login_state *state = state_of(login);
	json_t *record;
	uint64_t ticket;

	if (!differs && (reply->outcome != OUTCOME_OK || !login_state_get(login)))
		return;
	if (!state)
		state = state_new(engine, login->state_key, engine_serial(engine));
	if (differs) {
		json_decref(state->json);
		state->json = json_deep_copy(reply->login_state);
	}
	state->used_at = timer_now();
	record = json_pack("{s:I, s:o, s:O, s:I}", "serial", (json_int_t)state->serial, "key",
			   json_text(state->key), STATE_FIELD, state->json, "used_at",
			   (json_int_t)state->used_at);
	ticket = stored_put(engine, "login", state->serial, record, &(bool){ true });
	/* It can hold the only copy of a secret id. */
	if (differs)
		records->sync(records, ticket);
}

bool login_state_is_record(const struct stored_record *record)
{
	return json_object_get(record->json, STATE_FIELD);
}

bool login_state_restore(struct engine *engine, const struct stored_record *record)
{
	uint64_t serial = stored_serial(record->json);
	msec_t used_at = stored_time(record->json, "used_at", record, 0);
	const char *key = json_get_str(record->json, "key");
	struct login_state *state = key ? map_get_str(&engine->login_states, key) : NULL;

	if (!stored_is(record, "login", serial))
		return false;
	if (state && state->serial == serial)
		return true;
	if (!key || (state && state->used_at >= used_at))
		return false;
	if (state)
		forget(engine, state);
	state = state_new(engine, key, serial);
	state->json = json_incref(json_object_get(record->json, STATE_FIELD));
	state->used_at = used_at;
	return true;
}

void login_states_forget_unused(struct engine *engine)
{
	AUTO_FREE void **logins = engine->login_states.count ? map_values(&engine->logins) : NULL;
	AUTO_FREE void **states = map_values(&engine->login_states);

	for (size_t i = 0; logins && logins[i]; i++) {
		struct login_state *state = state_of(logins[i]);

		if (state && state->used_at < timer_now() - KEEP_UNUSED_MS)
			state->used_at = timer_now() - KEEP_UNUSED_MS;
	}
	for (size_t i = 0; states[i]; i++)
		if (((struct login_state *)states[i])->used_at < timer_now() - KEEP_UNUSED_MS)
			forget(engine, states[i]);
}

void login_states_free(struct engine *engine)
{
	map_clear(&engine->login_states, state_free);
}
