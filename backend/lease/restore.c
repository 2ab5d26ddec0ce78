/* Taking back what record.c wrote. Nothing is sent for it until engine_resume(). */
#include "backend/lease/core.h"

/* Beyond any real time, and small enough to add two of. */
#define TIME_LIMIT (NEVER / 4)

static msec_t bounded(int64_t number)
{
	return msec_max(-TIME_LIMIT, msec_min(number, TIME_LIMIT));
}

static msec_t get_time(const json_t *json, const char *key, const struct stored_record *record,
		       msec_t fallback)
{
	const json_t *time = json_object_get(json, key);

	return json_is_integer(time) ? bounded(json_integer_value(time)) + bounded(record->shift)
				     : fallback;
}

static uint64_t get_serial(const json_t *json)
{
	int64_t serial = json_get_int(json, "serial", 0);

	return serial > 0 ? (uint64_t)serial : 0;
}

static struct term get_term(const json_t *holder, const struct stored_record *record)
{
	const json_t *json = json_object_get(holder, "term");

	return (struct term){
		.start = get_time(json, "start", record, 0),
		.granted_at = get_time(json, "granted_at", record, 0),
		.end = get_time(json, "end", record, NEVER),
		.server_end = bounded(json_get_int(json, "server_end", 0)),
		.ttl_ms = bounded(json_get_int(json, "ttl_ms", 0)),
		.jitter = (unsigned)((uint64_t)json_get_int(json, "jitter", 0) % (JITTER_MAX + 1)),
		.final = !json || json_get_bool(json, "final"),
	};
}

static bool is_login(const json_t *json)
{
	enum provider_kind kind;

	return get_serial(json) && json_get_str(json, "scope") &&
	       provider_parse(json_get_str(json_object_get(json, "server"), "provider"), &kind);
}

static struct login *restore_login(struct engine *engine, json_t *json)
{
	uint64_t serial = get_serial(json);
	struct login *login = map_get(&engine->logins, &serial, sizeof(serial));

	if (!is_login(json))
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
	token->uses = bounded(json_get_int(json, "uses", 0));
	token->uses_left = bounded(json_get_int(json, "uses_left", 0));
}

static struct token *restore_token(struct login *login, const json_t *json,
				   const struct stored_record *record)
{
	const char *text = json_get_str(json, "text");
	struct token *token;

	if (!login || !text)
		return NULL;
	token = token_find(login, text);
	if (!token) {
		token = token_new(login, text, get_term(json, record),
				  json_get_bool(json, "supplied"));
		token->doubted = !token->term.final;
		restore_uses(token, json);
	}
	return token;
}

static bool restore_login_record(struct engine *engine, const struct stored_record *record)
{
	json_t *about = json_object_get(record->json, "login"), *entry;
	char name[RECORD_NAME_SIZE];
	struct login *login;
	size_t i;

	if (!streq(record->name, record_name(name, "login", get_serial(about))))
		return false;
	login = restore_login(engine, about);
	if (!login || !login->restored || login->recorded)
		return login != NULL;
	login->recorded = true;

	engine_set_text(&login->task, json_get_str(record->json, "task"));
	json_array_foreach(json_object_get(record->json, "tokens"), i, entry) {
		struct token *token = restore_token(login, entry, record);

		if (!token)
			continue;
		token->term = get_term(entry, record);
		token->doubted = false;
		restore_uses(token, entry);
		if (json_get_bool(entry, "current")) {
			login->current = token;
			login->recheck = token->supplied && *token->text;
		}
	}
	return true;
}

static void restore_lease(struct secret *secret, json_t *json, const struct stored_record *record)
{
	struct engine *engine = secret->owner->engine;
	json_t *own_login = json_object_get(json, "login"), *value = json_object_get(json, "value");
	struct login *login = own_login ? restore_login(engine, own_login) : secret->share->login;
	struct token *token = restore_token(login, json_object_get(json, "token"), record);
	bool minted = json_object_get(json, "term"), current = json_get_bool(json, "current");
	bool incoming = json_get_bool(json, "incoming");
	AUTO_JSON json_t *nothing = json_object();
	uint64_t serial = get_serial(json);
	struct lease *lease;

	if (!serial || map_get(&engine->restored_leases, &serial, sizeof(serial)) ||
	    (!minted && (!current || !value || secret->current)))
		return;
	lease = lease_new(secret, value ? value : nothing, minted ? json_get_str(json, "id") : NULL,
			  token, get_term(json, record));
	lease->serial = serial;
	lease->minted = minted;
	lease->restored = true;
	lease->outlives_token = json_get_bool(json, "outlives_token");
	if (record->cold || json_get_bool(json, "doubted"))
		lease->doubt = DOUBT_CONFIRM;
	lease->error = xstrdup(json_get_str(json, "error"));
	map_put(&engine->restored_leases, &serial, sizeof(serial), lease);
	/* The login's record is lost, or still to come: this copy of the token may be outdated. */
	if (lease_bound(lease) && token->doubted && lease->term.end < NEVER)
		token->term.end = msec_max(token->term.end, lease->term.end);

	lease->recorded_held = json_get_bool(json, "held");
	lease->grace_until = get_time(json, "held_until", record, 0);
	if (record->cold && lease->recorded_held)
		lease->grace_until = timer_now() + RESTORE_GRACE_MS;
	lease->revoke = json_get_bool(json, "revoke_now")      ? REVOKE_NOW
			: json_get_bool(json, "revoke_unheld") ? REVOKE_UNHELD
							       : REVOKE_NO;
	if (value && current && !secret->current)
		secret->current = lease;
	else if (value && incoming && minted && !secret->incoming)
		secret->incoming = lease;
	else
		lease->superseded = true;
}

/* A record that no task can claim gets an owner of its own, which nobody can open. */
static struct owner *restore_owner(struct engine *engine, const json_t *json, const char *key)
{
	const char *id = json_get_str(json, "owner");
	struct owner *owner = map_get_str(&engine->open_owners, id);
	bool claimable = !json_get_bool(json, "closed") &&
			 (!owner || (!owner->opened && !map_get_str(&owner->secrets, key)));

	if (!claimable || !owner)
		owner = owner_new(engine, id, json_get_str(json, "task"));
	if (claimable)
		map_put_str(&engine->open_owners, id, owner);
	owner->restored = true;
	return owner;
}

static void restore_state(struct secret *secret, const struct stored_record *record)
{
	const json_t *json = record->json;
	const struct lease *lease = secret->current;

	if (!secret->share->login)
		return;
	share_set_canonical(secret->share, json_get_str(json, "canonical_path"));
	if (json_get_bool(json, "missing"))
		secret->verdict = SECRET_MISSING;
	if (lease && json_get_bool(json, "denied"))
		secret->verdict = SECRET_DENIED;
	secret->withdrawn = lease && json_get_bool(json, "withdrawn");
	secret->replace = json_get_bool(json, "replace");
	secret->trouble_since = get_time(json, "trouble_since", record, 0);
	engine_set_text(&secret->error, json_get_str(json, "error"));
	if (lease && !secret->share->read_tick) {
		secret->share->minted |= lease->minted;
		secret->share->plain = !secret->share->minted;
	}
}

static bool restore_secret_record(struct engine *engine, const struct stored_record *record)
{
	json_t *json = record->json, *about = json_object_get(json, "login"), *entry;
	AUTO_QUERY struct query query = { 0 };
	char name[RECORD_NAME_SIZE];
	struct secret *secret;
	size_t i;

	if (!streq(record->name, record_name(name, "secret", get_serial(json))) ||
	    !json_get_str(json, "owner") || !json_get_str(json, "task") ||
	    (about && !is_login(about)) || !query_from_json(&query, json_object_get(json, "query")))
		return false;
	secret = secret_new(restore_owner(engine, json, query.key), restore_login(engine, about),
			    &query, get_serial(json));
	secret->recorded = true;
	secret->grace_until = timer_now() + RESTORE_GRACE_MS;
	json_array_foreach(json_object_get(json, "leases"), i, entry)
		restore_lease(secret, entry, record);
	/* What came from the disk is stored, and readers may have seen it. */
	if (secret->incoming && record->cold) {
		if (secret->current)
			secret->current->superseded = true;
		if (secret->current && !secret->current->minted)
			lease_detach(secret->current);
		secret->current = secret->incoming;
		secret->incoming = NULL;
		secret->share->minted = secret->dirty = true;
		secret->share->plain = false;
		return true;
	}
	restore_state(secret, record);
	return true;
}

static bool restore_memo_record(struct engine *engine, const struct stored_record *record)
{
	uint64_t serial = get_serial(record->json);
	char name[RECORD_NAME_SIZE];

	return streq(record->name, record_name(name, "login", serial)) &&
	       memo_restore(engine, record->json, serial,
			    get_time(record->json, "used_at", record, 0));
}

bool engine_restore(struct engine *engine, const struct stored_record *record)
{
	if (json_get_int(record->json, "format", 0) != RECORD_FORMAT)
		return false;
	if (json_object_get(record->json, "memo"))
		return restore_memo_record(engine, record);
	if (str_after(record->name, "login-"))
		return restore_login_record(engine, record);
	return restore_secret_record(engine, record);
}

/* Format 1 has values whose end, or whose being a token, stands only in the value itself. */
static void learn_lifetime(struct lease *lease)
{
	const struct share *share = lease->secret->share;
	struct lifetime lifetime = provider_lifetime(&share->query, lease->value);
	struct token *parent = share->login ? share->login->current : NULL;
	struct term *term = &lease->term;

	if (term->end >= NEVER && (lifetime.end_wall_ms || lifetime.ttl_ms)) {
		term->end = lifetime.end_wall_ms ? lifetime.end_wall_ms - clock_to_wall(0)
						 : term->start + lifetime.ttl_ms;
		term->server_end = lifetime.end_wall_ms;
		term->ttl_ms = term->end - term->start;
		secret_modified(lease->secret);
	}
	if (*lifetime.lease_id && parent) {
		lease->id = xstrdup(lifetime.lease_id);
		lease->outlives_token = lifetime.outlives_login;
		lease->doubt = DOUBT_CONFIRM;
		term->final = !lifetime.renewable;
		lease->token = parent;
		LIST_INSERT_HEAD(&parent->leases, lease, of_token);
		secret_modified(lease->secret);
	}
}

static void resume_lease(struct lease *lease)
{
	if (lease->minted && !lease->id && !lease->token)
		learn_lifetime(lease);
	if (lease->doubt) {
		lease->doubt = DOUBT_NONE;
		doubt_lease(lease);
	}
	lease_wake(lease);
}

static void resume_owner(struct owner *owner)
{
	AUTO_FREE void **secrets = NULL;

	owner->restored = false;
	if (owner->closed)
		return;
	if (!owner->opened) {
		owner->orphan = true;
		owner_close(owner);
		return;
	}
	secrets = map_values(&owner->secrets);
	for (size_t i = 0; secrets[i]; i++) {
		struct secret *secret = secrets[i];
		struct lease *lease;

		LIST_FOREACH(lease, &secret->leases, of_secret)
			resume_lease(lease);
		if (secret->incoming && !secret->parked_on)
			fetch_store(secret, secret->incoming);
		secret_wake(secret);
	}
}

static void resume_login(struct login *login)
{
	struct token *token;

	login->restored = false;
	login->orphan = !login->users;
	if (login->orphan && login->exclusive)
		login_close(login);
	LIST_FOREACH(token, &login->tokens, link)
		token_wake(token);
	login_wake(login);
}

void engine_resume(struct engine *engine)
{
	AUTO_FREE void **logins = map_values(&engine->logins);

	for (size_t i = 0; logins[i]; i++)
		if (((struct login *)logins[i])->restored)
			resume_login(logins[i]);
	memo_forget_unused(engine);
	for (struct owner *owner = LIST_FIRST(&engine->owners), *next; owner; owner = next) {
		next = LIST_NEXT(owner, link);
		if (owner->restored)
			resume_owner(owner);
	}
}
