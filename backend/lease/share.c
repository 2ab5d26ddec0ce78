/* One read serves every secret that asks the same question under the same login. */
#include "backend/lease/core.h"

#include <string.h>

bool share_same_data(const json_t *value, const json_t *other)
{
	static const char *const parts[] = { "data", "binary", "variable" };
	AUTO_BUF struct buf left = { 0 }, right = { 0 };

	if (value == other)
		return true;
	/* json_equal() stops reading a key at its first NUL. */
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		json_write(&left, json_object_get(value, parts[i]));
		json_write(&right, json_object_get(other, parts[i]));
	}
	return buf_equal(&left, &right);
}

void share_join(struct secret *secret, struct login *login, const struct query *query)
{
	struct share *share = login ? map_get_str(&login->shares, query->key) : NULL;

	if (!share) {
		share = NEW(struct share);
		share->login = login;
		query_copy(&share->query, query);
		TAILQ_INIT(&share->waiters);
		if (login)
			map_put_str(&login->shares, query->key, share);
	}
	secret->share = share;
	LIST_INSERT_HEAD(&share->members, secret, member);
}

static void unwatch(struct share *share)
{
	if (share->watch_tick) {
		struct provider *provider = share->login->server->provider;

		provider->ops->unwatch(provider, &share->watch);
	}
	share->watch = (struct watch){ 0 };
	share->watch_tick = share->change_tick = 0;
}

void share_set_canonical(struct share *share, const char *path)
{
	struct map *spellings = share->login ? &share->login->spellings : NULL;
	AUTO_QUERY struct query canonical = { 0 };

	if (streq(path, share->query.path))
		path = NULL;
	if (!spellings || !engine_set_text(&share->canonical_path, path))
		return;
	if (share->canonical_key && map_get_str(spellings, share->canonical_key) == share)
		map_remove_str(spellings, share->canonical_key);
	if (path)
		query_init(&canonical, share->query.provider, share->query.kind, path,
			   share->query.params);
	engine_set_text(&share->canonical_key, canonical.key);
	if (path)
		map_put_str(spellings, canonical.key, share);
}

void share_leave(struct secret *secret)
{
	struct share *share = secret->share;

	share_end_read(secret);
	LIST_REMOVE(secret, member);
	secret->share = NULL;
	if (!LIST_EMPTY(&share->members))
		return;
	unwatch(share);
	share_set_canonical(share, NULL);
	if (share->login) {
		map_remove_str(&share->login->shares, share->query.key);
		if (!share->login->shares.count)
			login_wake(share->login);
	}
	query_free(&share->query);
	json_decref(share->value);
	free(share->error);
	free(share);
}

/* Reading would mint again, so a lease that was minted stays. */
static void read_again(struct share *share)
{
	struct secret *secret;

	LIST_FOREACH(secret, &share->members, member)
		if (!secret->current || !secret->current->minted || secret->error)
			secret_want(secret);
}

static void watch_changed(struct watch *watch)
{
	struct share *share = container_of(watch, struct share, watch);
	struct secret *secret;

	read_again(share);
	/* A guess is not worth a renewal, which writes to the disk. */
	if (watch->is_guess)
		return;
	share->change_tick = engine_tick(share->login->engine);
	LIST_FOREACH(secret, &share->members, member) {
		if (secret->current)
			lease_wake(secret->current);
		if (secret->incoming)
			lease_wake(secret->incoming);
	}
}

void share_token_changed(struct share *share, const struct token *token)
{
	struct secret *secret;

	/* Whoever replaces a token that they supply is likely to revoke the last. */
	if (share->query.kind == QUERY_TOKEN && token && token->supplied) {
		LIST_FOREACH(secret, &share->members, member) {
			secret->replace = secret->current && secret->current->token != token;
			secret_want(secret);
		}
	}
	if (!share->watch_tick)
		return;
	unwatch(share);
	read_again(share);
}

bool share_is_watched(const struct share *share)
{
	return share->watch_tick && share->watch_tick < share->read_tick;
}

void share_watch(struct share *share, const struct token *token)
{
	struct provider *provider = server_provider(share->login->server);

	if (share->watch_tick || !provider->ops->watch || share->query.kind == QUERY_WRITE)
		return;
	share->watch = (struct watch){
		.query = &share->query,
		.token = token->text,
		.changed = watch_changed,
	};
	share->watch_tick = share->change_tick = engine_tick(share->login->engine);
	provider->ops->watch(provider, &share->watch);
}

void share_begin_read(struct secret *secret, const struct token *token)
{
	if (secret->share->plain)
		secret->share->reader = secret;
	share_watch(secret->share, token);
}

void share_end_read(struct secret *secret)
{
	struct share *share = secret->share;

	if (share->reader != secret)
		return;
	share->reader = NULL;
	secret_wake_all(&share->waiters);
}

bool share_adopt(struct secret *secret)
{
	if (secret->share->read_tick <= secret->wanted_tick)
		return false;
	fetch_take_shared(secret);
	return true;
}

/* Everybody gets a new value at once, so that one change makes one generation. */
static void spread(struct share *share)
{
	struct secret *secret;

	LIST_FOREACH(secret, &share->members, member) {
		if (!secret->refs || secret->incoming)
			continue;
		if (secret->current ? !secret->current->minted
				    : secret->wanted_tick < share->read_tick)
			fetch_take_shared(secret);
	}
}

static void remember(struct share *share, const struct request *request, const struct reply *reply)
{
	bool ok = reply->outcome == OUTCOME_OK;
	bool differs = ok && (!share->value || !share_same_data(share->value, reply->value));
	bool back = ok && share->outcome != OUTCOME_OK;

	share->read_tick = request->sent_tick;
	share->read_at = request->sent_at;
	share->change_ms = reply->refresh_in_ms;
	share->outcome = reply->outcome;
	engine_set_text(&share->error, ok ? NULL : reply->error);
	share->plain |= ok;
	share->minted &= !ok && reply->outcome != OUTCOME_MISSING;
	if (differs) {
		json_decref(share->value);
		share->value = json_incref(reply->value);
	}
	if (differs || back)
		spread(share);
}

static struct share *other_spelling(const struct share *share)
{
	if (share->canonical_key)
		return map_get_str(&share->login->shares, share->canonical_key);
	return map_get_str(&share->login->spellings, share->query.key);
}

bool share_learn(struct share *share, const struct request *request, const struct reply *reply)
{
	bool refused = reply->outcome == OUTCOME_MISSING || reply->outcome == OUTCOME_DENIED;
	struct share *other;

	if (share->query.kind == QUERY_WRITE || reply->outcome == OUTCOME_OUTAGE ||
	    reply->outcome == OUTCOME_BAD_TOKEN)
		return false;
	if (reply->outcome != OUTCOME_OK && !refused && !share->plain)
		return false;
	/* Of two reads that crossed, the one sent later stands. */
	if (request->sent_tick < share->read_tick)
		return true;
	if (reply->outcome == OUTCOME_OK)
		share_set_canonical(share, reply->canonical_path);
	remember(share, request, reply);
	other = reply->outcome == OUTCOME_OK ? other_spelling(share) : NULL;
	if (other && other != share && other->plain && other->read_tick < request->sent_tick)
		remember(other, request, reply);
	return true;
}

void share_learn_minted(struct share *share)
{
	share->minted = true;
	share->read_tick = 0;
	json_decref(share->value);
	share->value = NULL;
	if (share->plain)
		read_again(share);
	share->plain = false;
}
