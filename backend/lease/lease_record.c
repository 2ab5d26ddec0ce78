/*
 * A secret's leases, in its record. Each repeats its token, and its login if that is not the
 * secret's, so that it can be renewed and revoked with nothing else.
 */
#include "backend/base/json_fold.h"
#include "backend/lease/lease.h"
#include "backend/lease/stored.h"

static bool is_token(const struct lease *lease)
{
	AUTO_JSON json_t *value = json_unfold(lease->value);

	return json_object_get(value, "auth");
}

static json_t *lease_json(struct lease *lease)
{
	const struct leases *set = lease->set;
	json_t *json = json_object();

	lease->recorded_held = lease_is_held(lease);
	stored_set_number(json, "serial", (int64_t)lease->serial);
	stored_set_flag(json, "current", lease == set->current);
	stored_set_flag(json, "incoming", lease == set->incoming);
	/* A token that was fetched as a secret is needed for its own revocation. */
	if (lease == set->current || lease == set->incoming || lease->recorded_held ||
	    is_token(lease))
		lease_store_value(lease, json);
	if (!lease->minted)
		return json;
	stored_set_term(json, &lease->term);
	stored_set_text(json, "id", lease->id);
	stored_set_text(json, "error", lease->error);
	stored_set_flag(json, "outlives_token", lease->outlives_token);
	stored_set_flag(json, "doubted", lease->doubt);
	stored_set_flag(json, "held", lease->recorded_held);
	stored_set_number(json, "held_until",
			  lease->grace_until > timer_now() ? lease->grace_until : 0);
	stored_set_flag(json, "revoke_unheld", lease->revoke == REVOKE_UNHELD);
	stored_set_flag(json, "revoke_now", lease->revoke == REVOKE_NOW);
	if (lease->token) {
		json_object_set_new(json, "token", token_to_json(lease->token));
		if (lease->token->login != lease_origin(lease).login)
			json_object_set_new(json, "login", login_to_json(lease->token->login));
	}
	return json;
}

json_t *leases_to_json(struct leases *leases)
{
	json_t *list = json_array();
	struct lease *lease;

	LIST_FOREACH(lease, &leases->all, link)
		json_array_append_new(list, lease_json(lease));
	return list;
}

/* An earlier release's record has a large value itself, and is written again without. */
static void restore_blob(struct lease *lease, const json_t *json)
{
	AUTO_JSON json_t *own = NULL;

	lease->blob = blob_find(json_get_str(json, BLOB_MEMBER));
	if (lease->blob || lease->minted)
		return;
	own = lease->value;
	lease->value = lease_share_value(lease_origin(lease).query, own, &lease->blob);
	if (lease->blob)
		lease_tell(lease, LEASE_MODIFIED);
}

static void restore_lease(struct leases *set, json_t *json, const struct stored_record *record)
{
	struct engine *engine = set->owner->engine;
	json_t *own_login = json_object_get(json, "login");
	AUTO_JSON json_t *value = lease_stored_value(json);
	struct login *login =
		own_login ? login_from_json(engine, own_login) : set->ops->origin(set).login;
	struct token *token = token_from_json(login, json_object_get(json, "token"), record);
	bool minted = json_object_get(json, "term"), current = json_get_bool(json, "current");
	bool incoming = json_get_bool(json, "incoming");
	AUTO_JSON json_t *nothing = json_object();
	uint64_t serial = stored_serial(json);
	struct lease *lease;

	if (!serial || map_get(&engine->restored_leases, &serial, sizeof(serial)) ||
	    (!minted && (!current || !value || set->current)))
		return;
	lease = lease_new(set, value ? value : nothing, minted ? json_get_str(json, "id") : NULL,
			  token, stored_term(json, record));
	lease->serial = serial;
	lease->minted = minted;
	lease->restored = true;
	restore_blob(lease, json);
	lease->outlives_token = json_get_bool(json, "outlives_token");
	if (record->cold || json_get_bool(json, "doubted"))
		lease->doubt = DOUBT_CONFIRM;
	lease->error = xstrdup(json_get_str(json, "error"));
	map_put(&engine->restored_leases, &serial, sizeof(serial), lease);
	if (lease_bound(lease))
		token_restore_bound(token, lease->term.end);

	lease->recorded_held = json_get_bool(json, "held");
	lease->grace_until = stored_time(json, "held_until", record, 0);
	if (record->cold && lease->recorded_held)
		lease->grace_until = timer_now() + RESTORE_GRACE_MS;
	lease->revoke = json_get_bool(json, "revoke_now")      ? REVOKE_NOW
			: json_get_bool(json, "revoke_unheld") ? REVOKE_UNHELD
							       : REVOKE_NO;
	if (value && current && !set->current)
		set->current = lease;
	else if (value && incoming && minted && !set->incoming)
		set->incoming = lease;
	else
		lease->superseded = true;
}

bool leases_from_json(struct leases *leases, json_t *list, const struct stored_record *record)
{
	json_t *entry;
	size_t i;

	json_array_foreach(list, i, entry)
		restore_lease(leases, entry, record);
	/* What came from the disk is stored, and readers may have seen it. */
	if (!leases->incoming || !record->cold)
		return false;
	if (leases->current)
		leases->current->superseded = true;
	if (leases->current && !leases->current->minted)
		lease_detach(leases->current);
	leases->current = leases_set_incoming(leases, NULL);
	return true;
}

/* Format 1 has values whose end, or whose being a token, stands only in the value itself. */
static void learn_lifetime(struct lease *lease)
{
	struct lease_origin origin = lease_origin(lease);
	AUTO_JSON json_t *value = json_unfold(lease->value);
	struct lifetime lifetime = provider_lifetime(origin.query, value);
	struct token *parent = origin.login ? origin.login->current : NULL;
	struct term *term = &lease->term;

	if (term->end >= NEVER && (lifetime.end_wall_ms || lifetime.ttl_ms)) {
		term->end = lifetime.end_wall_ms ? lifetime.end_wall_ms - clock_to_wall(0)
						 : term->start + lifetime.ttl_ms;
		term->server_end = lifetime.end_wall_ms;
		term->ttl_ms = term->end - term->start;
		lease_tell(lease, LEASE_MODIFIED);
	}
	if (*lifetime.lease_id && parent) {
		lease->id = xstrdup(lifetime.lease_id);
		lease->outlives_token = lifetime.outlives_login;
		lease->doubt = DOUBT_CONFIRM;
		term->final = !lifetime.renewable;
		lease_join_token(lease, parent);
		lease_tell(lease, LEASE_MODIFIED);
	}
}

void leases_resume(struct leases *leases)
{
	struct lease *lease;

	LIST_FOREACH(lease, &leases->all, link) {
		if (lease->minted && !lease->id && !lease->token)
			learn_lifetime(lease);
		if (lease->doubt) {
			lease->doubt = DOUBT_NONE;
			lease_doubt(lease);
		}
		lease_wake(lease);
	}
}
