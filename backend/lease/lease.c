/* One fetched value: renewed while it is in use, and forgotten when it ends. */
#include "backend/lease/lease.h"
#include "backend/base/index.h"
#include "backend/base/json_fold.h"

static void step(struct timer *timer);

struct lease_origin lease_origin(const struct lease *lease)
{
	return lease->set->ops->origin(lease->set);
}

void lease_tell(const struct lease *lease, enum lease_news news)
{
	lease->set->ops->tell(lease->set, news, lease);
}

static void token_term_changed(struct token_user *user, msec_t beyond)
{
	struct lease *lease = container_of(user, struct lease, of_token);

	if (lease->term.end <= beyond)
		return;
	lease_wake(lease);
	lease_tell(lease, LEASE_CHANGED);
}

static struct index_key id_on_token(const void *item)
{
	const struct lease *lease = item;

	return (struct index_key){ (uintptr_t)lease->token, lease->id };
}

static struct index joined = { .key_of = id_on_token };

void lease_join_token(struct lease *lease, struct token *token)
{
	lease->token = token;
	if (index_get(&joined, id_on_token(lease)))
		token_note_twins(token);
	index_put(&joined, lease);
	lease->of_token.term_changed = token_term_changed;
	token_attach(token, &lease->of_token);
}

struct lease *lease_new(struct leases *leases, json_t *value, const char *id, struct token *token,
			struct term term)
{
	struct lease *lease = NEW(struct lease);

	lease->set = leases;
	lease->serial = engine_serial(leases->owner->engine);
	lease->value = json_fold(value);
	lease->id = xstrdup(id);
	lease->term = term;
	lease->refs = 1;
	LIST_INSERT_HEAD(&leases->all, lease, link);
	if (token && (id || lease_origin(lease).query->kind == QUERY_TOKEN))
		lease_join_token(lease, token);
	return lease;
}

struct lease *lease_new_plain(struct leases *leases, json_t *value, struct blob *blob)
{
	struct lease *lease =
		lease_new(leases, value, NULL, NULL, (struct term){ .end = NEVER, .final = true });

	lease->blob = blob_ref(blob);
	return lease;
}

struct lease *lease_new_minted(struct leases *leases, const struct request *request,
			       const struct reply *reply)
{
	struct term term = term_begin(reply, request->sent_at, timer_now(),
				      engine_jitter(leases->owner->engine));
	struct lease *lease =
		lease_new(leases, reply->value, reply->lease_id, request->token, term);

	lease->minted = true;
	lease->outlives_token = reply->outlives_login;
	lease->took_ms = timer_now() - request->sent_at;
	lease->confirmed_tick = request->sent_tick;
	if (leases->owner->closed)
		lease->revoke = REVOKE_NOW;
	return lease;
}

struct lease *lease_new_token(struct leases *leases, struct token *token)
{
	AUTO_JSON json_t *value = json_pack("{s:{s:o}}", "data", "token", json_text(token->text));
	struct term term = {
		.start = timer_now(), .end = NEVER, .ttl_ms = token->term.ttl_ms, .final = true
	};
	struct lease *lease = lease_new(leases, value, NULL, token, term);

	lease->minted = true;
	return lease;
}

void leases_set_current(struct leases *leases, struct lease *lease)
{
	struct lease *last = leases->current;

	leases->current = lease;
	if (!last)
		return;
	last->superseded = true;
	if (last->minted)
		lease_wake(last);
	else
		lease_detach(last);
}

struct lease *leases_set_incoming(struct leases *leases, struct lease *lease)
{
	struct lease *last = leases->incoming;

	leases->incoming = lease;
	return last;
}

void leases_free(struct leases *leases)
{
	for (struct lease *lease = LIST_FIRST(&leases->all), *next; lease; lease = next) {
		next = LIST_NEXT(lease, link);
		lease_detach(lease);
	}
}

struct lease *lease_ref(struct lease *lease)
{
	lease->refs++;
	return lease;
}

void lease_unref(struct lease *lease)
{
	if (!lease || --lease->refs)
		return;
	json_decref(lease->value);
	blob_unref(lease->blob);
	free(lease->id);
	free(lease->error);
	free(lease);
}

void lease_hold(struct lease *lease)
{
	if (!lease->holds++)
		lease_wake(lease);
}

void lease_unhold(struct lease *lease)
{
	if (--lease->holds)
		return;
	lease_wake(lease);
	if (lease->set)
		lease_tell(lease, LEASE_UNHELD);
}

bool lease_is_held(const struct lease *lease)
{
	return lease->holds || (lease->grace_until && timer_now() < lease->grace_until);
}

const struct term *lease_bound(const struct lease *lease)
{
	return lease->token && !lease->outlives_token ? &lease->token->term : NULL;
}

msec_t lease_end(const struct lease *lease)
{
	const struct term *bound = lease_bound(lease);

	return bound ? msec_min(lease->term.end, bound->end) : lease->term.end;
}

struct lease_view lease_view(const struct lease *lease)
{
	return (struct lease_view){
		.serial = lease->serial,
		.value = lease->value,
		.id = lease->id,
		.end = lease_end(lease),
		.ttl_ms = lease->term.ttl_ms,
		.condemned = lease->minted && lease->revoke == REVOKE_NOW,
		.minted = lease->minted,
		.superseded = lease->superseded,
	};
}

void lease_wake(struct lease *lease)
{
	if (!lease->set || !lease->minted)
		return;
	lease_count_revocation(lease);
	timer_set(&lease->timer, timer_now(), step);
}

void lease_begin_request(struct lease *lease, enum call_op op, const struct request_ops *ops)
{
	lease->request = request_new(lease->token->login->server, op, ops, lease,
				     lease->set->owner->task, lease_origin(lease).query);
	token_use(lease->token, lease->request);
	lease->request->call.lease_id = xstrdup(lease->id);
	lease->request->call.value = json_unfold(lease->value);
}

static void leave_token(struct lease *lease)
{
	struct token *token = lease->token;

	if (!token)
		return;
	request_cancel(&lease->request);
	server_count_revocation(token->login->server, &lease->revocation, false, false);
	lease->term.end = lease_end(lease);
	index_remove(&joined, lease);
	lease->token = NULL;
	token_detach(token, &lease->of_token);
}

void lease_detach(struct lease *lease)
{
	if (lease->restored)
		map_remove(&lease->set->owner->engine->restored_leases, &lease->serial,
			   sizeof(lease->serial));
	leave_token(lease);
	timer_cancel(&lease->timer);
	LIST_REMOVE(lease, link);
	lease->set = NULL;
	lease_unref(lease);
}

void lease_finish(struct lease *lease)
{
	leave_token(lease);
	term_cut(&lease->term, timer_now());
	lease->ended = true;
	lease_wake(lease);
	lease_tell(lease, LEASE_ENDED);
}

static void expire(struct lease *lease)
{
	const struct leases *set = lease->set;
	const struct query *query = lease_origin(lease).query;

	if (lease == set->current || lease_is_held(lease))
		engine_emit(set->owner->engine, &(struct engine_event){
							.what = "expire",
							.task = set->owner->task,
							.provider = provider_name(query->provider),
							.path = query->path,
							.lease_id = lease->id,
							.error = lease->error,
							.outcome = OUTCOME_GONE,
						});
	lease_finish(lease);
}

/* Sends the call that is due, and returns when the next one is. */
static msec_t act(struct lease *lease, bool old)
{
	bool revoke = lease_revocation_is_due(lease), in_use = !old || lease_is_held(lease);
	msec_t due = revoke ? 0 : in_use ? lease_renew_at(lease, old) : NEVER;

	if (lease->request && lease->request->call.op != CALL_REVOKE &&
	    (revoke || (!in_use && !lease->request->sent_tick)))
		request_cancel(&lease->request);
	if (lease->request || !lease->token)
		return NEVER;
	if (!revoke || lease->tried)
		due = msec_max(due, lease->not_before);
	if (due > timer_now())
		return due;
	if (revoke)
		lease_revoke(lease);
	else
		lease_renew(lease);
	return NEVER;
}

static void step(struct timer *timer)
{
	struct lease *lease = container_of(timer, struct lease, timer);
	struct leases *set = lease->set;
	bool old = lease != set->current && lease != set->incoming;
	bool held = lease_is_held(lease);
	msec_t next;

	if (!lease->ended && timer_now() >= lease_end(lease))
		expire(lease);
	/* Without an id there is nothing to revoke, so it matters only while it is held. */
	if (old && (lease->ended || (!lease->id && !held))) {
		lease_detach(lease);
		set->ops->tell(set, LEASE_MODIFIED, NULL);
		return;
	}
	if (lease->ended)
		return;
	if (old && held != lease->recorded_held)
		lease_tell(lease, LEASE_HOLD_CHANGED);
	if (!old && lease->token)
		lease_tell(lease, LEASE_IN_USE);
	lease_count_revocation(lease);
	next = act(lease, old);
	next = msec_min(msec_min(next, lease_watch_renewal(lease)), lease_end(lease));
	if (lease->grace_until > timer_now())
		next = msec_min(next, lease->grace_until);
	timer_set(timer, next, step);
}
