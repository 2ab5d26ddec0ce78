/* One read serves every secret that asks the same question under the same login. */
#include "backend/base/json_fold.h"
#include "backend/lease/secret.h"

/* The shares of one login. It is that login's observer for as long as it has any. */
struct shares {
	struct login_observer observer;
	struct map by_key;
	struct map spellings; /* those whose path is not canonical, by the key of that which is */
};

static struct shares *shares_of(const struct login *login)
{
	return login && login->observer ? container_of(login->observer, struct shares, observer)
					: NULL;
}

bool share_same_data(json_t *value, json_t *other)
{
	static const char *const parts[] = { "data", "binary", "variable" };
	AUTO_JSON json_t *left = NULL, *right = NULL;

	if (value == other)
		return true;
	left = json_unfold(value);
	right = json_unfold(other);
	for (size_t i = 0; i < ARRAY_LEN(parts); i++)
		if (!json_same(json_object_get(left, parts[i]), json_object_get(right, parts[i])))
			return false;
	return true;
}

static void forget_value(struct share *share)
{
	json_decref(share->value);
	blob_unref(share->blob);
	share->value = NULL;
	share->blob = NULL;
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
	struct map *spellings = share->login ? &shares_of(share->login)->spellings : NULL;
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

struct share *share_other_spelling(const struct share *share)
{
	const struct shares *shares = shares_of(share->login);
	struct share *other = share->canonical_key
				      ? map_get_str(&shares->by_key, share->canonical_key)
				      : map_get_str(&shares->spellings, share->query.key);

	return other == share ? NULL : other;
}

void share_leave(struct secret *secret)
{
	struct share *share = secret->share;
	struct shares *shares = shares_of(share->login);

	share_end_read(secret);
	LIST_REMOVE(secret, member);
	secret->share = NULL;
	if (!LIST_EMPTY(&share->members))
		return;
	unwatch(share);
	share_set_canonical(share, NULL);
	if (shares)
		map_remove_str(&shares->by_key, share->query.key);
	if (shares && !shares->by_key.count) {
		login_observe(share->login, NULL);
		free(shares);
	}
	query_free(&share->query);
	forget_value(share);
	free(share->error);
	free(share);
}

/* Reading would mint again, so a lease that was minted stays. */
static void read_again(struct share *share)
{
	struct secret *secret;

	LIST_FOREACH(secret, &share->members, member)
		if (!secret->leases.current || !secret->leases.current->minted || secret->error)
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
		if (secret->leases.current)
			lease_wake(secret->leases.current);
		if (secret->leases.incoming)
			lease_wake(secret->leases.incoming);
	}
}

static void change_token(struct share *share, const struct token *token)
{
	struct secret *secret;

	/* Whoever replaces a token that they supply is likely to revoke the last. */
	if (share->query.kind == QUERY_TOKEN && token && token->supplied) {
		LIST_FOREACH(secret, &share->members, member) {
			secret->replace =
				secret->leases.current && secret->leases.current->token != token;
			secret_want(secret);
		}
	}
	if (!share->watch_tick)
		return;
	unwatch(share);
	read_again(share);
}

static void token_changed(struct login_observer *observer, const struct token *token)
{
	AUTO_FREE void **all = map_values(&container_of(observer, struct shares, observer)->by_key);

	for (size_t i = 0; all[i]; i++)
		change_token(all[i], token);
}

void share_join(struct secret *secret, struct login *login, const struct query *query)
{
	struct shares *shares = shares_of(login);
	struct share *share = shares ? map_get_str(&shares->by_key, query->key) : NULL;

	if (login && !shares) {
		shares = NEW(struct shares);
		shares->observer.token_changed = token_changed;
		login_observe(login, &shares->observer);
	}
	if (!share) {
		share = NEW(struct share);
		share->login = login;
		query_copy(&share->query, query);
		TAILQ_INIT(&share->waiters);
		if (shares)
			map_put_str(&shares->by_key, query->key, share);
	}
	secret->share = share;
	LIST_INSERT_HEAD(&share->members, secret, member);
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
	waiters_wake(&share->waiters);
}

bool share_accepts(const struct share *share, const struct reply *reply)
{
	enum outcome outcome = reply->outcome;

	if (share->query.kind == QUERY_WRITE || outcome == OUTCOME_OUTAGE ||
	    outcome == OUTCOME_BAD_TOKEN)
		return false;
	return share->plain || outcome == OUTCOME_OK || outcome == OUTCOME_MISSING ||
	       outcome == OUTCOME_DENIED;
}

bool share_learn(struct share *share, const struct request *request, const struct reply *reply)
{
	bool ok = reply->outcome == OUTCOME_OK;
	bool differs = ok && (!share->value || !share_same_data(share->value, reply->value));
	bool back = ok && share->outcome != OUTCOME_OK;

	share->read_tick = request->sent_tick;
	share->read_at = request->sent_at;
	share->change_ms = reply->refresh_in_ms;
	share->rotates |= reply->rotates;
	share->outcome = reply->outcome;
	engine_set_text(&share->error, ok ? NULL : reply->error);
	share->plain |= ok;
	share->minted &= !ok && reply->outcome != OUTCOME_MISSING;
	if (differs) {
		AUTO_JSON json_t *folded = json_fold(reply->value);

		forget_value(share);
		share->value = lease_share_value(&share->query, folded, &share->blob);
	}
	return differs || back;
}

void share_learn_minted(struct share *share)
{
	share->minted = true;
	share->read_tick = 0;
	forget_value(share);
	if (share->plain)
		read_again(share);
	share->plain = false;
}
