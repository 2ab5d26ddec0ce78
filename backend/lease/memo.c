/*
 * What a provider asks to have remembered between logins: refused credentials, an unwrapped secret
 * id. It is about the credential, so it outlives every token, task and `run` that uses that.
 */
#include "backend/lease/core.h"

#define KEEP_UNUSED_MS (32 * DAY)

struct memo {
	uint64_t serial;
	char *key;
	json_t *json;
	msec_t used_at;
};

static char *key_of(const struct login *login)
{
	return login_identity(login->server, login->auth, "", true);
}

static void memo_free(void *pointer)
{
	struct memo *memo = pointer;

	json_decref(memo->json);
	free(memo->key);
	free(memo);
}

static void forget(struct engine *engine, struct memo *memo)
{
	char name[RECORD_NAME_SIZE];

	engine->host.records->remove(engine->host.records,
				     record_name(name, "login", memo->serial));
	memo_free(map_remove_str(&engine->memos, memo->key));
}

static struct memo *memo_new(struct engine *engine, const char *key, uint64_t serial)
{
	struct memo *memo = NEW(struct memo);

	memo->serial = serial;
	memo->key = xstrdup(key);
	map_put_str(&engine->memos, key, memo);
	return memo;
}

json_t *memo_get(const struct login *login)
{
	AUTO_FREE char *key = login->engine->memos.count ? key_of(login) : NULL;
	const struct memo *memo = key ? map_get_str(&login->engine->memos, key) : NULL;

	return memo ? memo->json : NULL;
}

void memo_update(const struct login *login, const struct reply *reply)
{
	struct engine *engine = login->engine;
	struct records *records = engine->host.records;
	bool differs = reply->memo && !json_equal(reply->memo, memo_get(login));
	AUTO_JSON json_t *record = NULL;
	AUTO_FREE char *key = NULL;
	char name[RECORD_NAME_SIZE];
	struct memo *memo;
	uint64_t ticket;

	if (!differs && (reply->outcome != OUTCOME_OK || !memo_get(login)))
		return;
	key = key_of(login);
	memo = map_get_str(&engine->memos, key);
	if (!memo)
		memo = memo_new(engine, key, engine_serial(engine));
	if (differs) {
		json_decref(memo->json);
		memo->json = json_deep_copy(reply->memo);
	}
	memo->used_at = timer_now();
	record = json_pack("{s:i, s:I, s:o, s:O, s:I}", "format", RECORD_FORMAT, "serial",
			   (json_int_t)memo->serial, "key", json_text(key), "memo", memo->json,
			   "used_at", (json_int_t)memo->used_at);
	ticket = records->put(records, record_name(name, "login", memo->serial), record);
	/* It can hold the only copy of a secret id. */
	if (differs)
		records->sync(records, ticket);
}

bool memo_restore(struct engine *engine, const json_t *record, uint64_t serial, msec_t used_at)
{
	const char *key = json_get_str(record, "key");
	struct memo *memo = key ? map_get_str(&engine->memos, key) : NULL;

	if (memo && memo->serial == serial)
		return true;
	if (!key || (memo && memo->used_at >= used_at))
		return false;
	if (memo)
		forget(engine, memo);
	memo = memo_new(engine, key, serial);
	memo->json = json_incref(json_object_get(record, "memo"));
	memo->used_at = used_at;
	return true;
}

void memo_forget_unused(struct engine *engine)
{
	AUTO_FREE void **logins = engine->memos.count ? map_values(&engine->logins) : NULL;
	AUTO_FREE void **memos = map_values(&engine->memos);

	for (size_t i = 0; logins && logins[i]; i++) {
		AUTO_FREE char *key = key_of(logins[i]);
		struct memo *memo = map_get_str(&engine->memos, key);

		if (memo && memo->used_at < timer_now() - KEEP_UNUSED_MS)
			memo->used_at = timer_now() - KEEP_UNUSED_MS;
	}
	for (size_t i = 0; memos[i]; i++)
		if (((struct memo *)memos[i])->used_at < timer_now() - KEEP_UNUSED_MS)
			forget(engine, memos[i]);
}

void memo_free_all(struct engine *engine)
{
	map_clear(&engine->memos, memo_free);
}
