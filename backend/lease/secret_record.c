/* The record of a secret, which repeats its server and login. It also stands for its owner. */
#include "backend/lease/secret.h"
#include "backend/lease/stored.h"

static json_t *secret_json(struct secret *secret)
{
	const struct share *share = secret->share;
	json_t *json = json_object();

	stored_set_number(json, "serial", (int64_t)secret->serial);
	stored_set_text(json, "owner", secret->owner->id);
	stored_set_text(json, "task", secret->owner->task);
	stored_set_flag(json, "closed", secret->owner->closed);
	json_object_set_new(json, "query", query_to_json(&share->query));
	stored_set_text(json, "canonical_path", share->canonical_path);
	if (share->login)
		json_object_set_new(json, "login", login_to_json(share->login));
	stored_set_flag(json, "replace", secret->replace);
	stored_set_flag(json, "missing", secret->empty_state == SECRET_MISSING);
	stored_set_flag(json, "denied", secret->empty_state == SECRET_DENIED);
	stored_set_flag(json, "withdrawn", secret->withdrawn);
	stored_set_number(json, "trouble_since", secret->trouble_since);
	stored_set_text(json, "error", secret->error);
	json_object_set_new(json, "leases", leases_to_json(&secret->leases));
	return json;
}

uint64_t secret_save(struct secret *secret)
{
	/* An optional secret that is known to be missing lets its task start during an outage. */
	bool keep = !LIST_EMPTY(&secret->leases.all) || secret->empty_state == SECRET_MISSING;

	secret->dirty = false;
	return stored_put(secret->owner->engine, "secret", secret->serial,
			  keep ? secret_json(secret) : NULL, &secret->recorded);
}

bool secret_record_query(const struct stored_record *record, struct query *query)
{
	const json_t *json = record->json, *login = json_object_get(json, "login");

	return stored_is(record, "secret", stored_serial(json)) && json_get_str(json, "owner") &&
	       json_get_str(json, "task") && (!login || login_json_is_valid(login)) &&
	       query_from_json(query, json_object_get(json, "query"));
}

static void restore_state(struct secret *secret, const struct stored_record *record)
{
	const json_t *json = record->json;
	const struct lease *lease = secret->leases.current;

	if (!secret->share->login)
		return;
	share_set_canonical(secret->share, json_get_str(json, "canonical_path"));
	if (json_get_bool(json, "missing"))
		secret->empty_state = SECRET_MISSING;
	if (lease && json_get_bool(json, "denied"))
		secret->empty_state = SECRET_DENIED;
	secret->withdrawn = lease && json_get_bool(json, "withdrawn");
	secret->replace = json_get_bool(json, "replace");
	secret->trouble_since = stored_time(json, "trouble_since", record, 0);
	engine_set_text(&secret->error, json_get_str(json, "error"));
	if (lease && !secret->share->read_tick) {
		secret->share->minted |= lease->minted;
		secret->share->plain = !secret->share->minted;
	}
}

void secret_restore(struct secrets *secrets, const struct query *query,
		    const struct stored_record *record)
{
	json_t *json = record->json;
	struct login *login =
		login_from_json(secrets->owner->engine, json_object_get(json, "login"));
	struct secret *secret = secret_new(secrets, login, query, stored_serial(json));

	secret->recorded = true;
	secret->grace_until = timer_now() + RESTORE_GRACE_MS;
	if (leases_from_json(&secret->leases, json_object_get(json, "leases"), record)) {
		secret->share->minted = secret->dirty = true;
		secret->share->plain = false;
	} else {
		restore_state(secret, record);
	}
}
