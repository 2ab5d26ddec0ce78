#include "backend/provider/vault/value.h"

#include <limits.h>
#include <string.h>

/* A value that is due to rotate is read no more often. */
#define ROTATION_POLL SECOND

static unsigned uses_in(const json_t *token)
{
	return (unsigned)msec_min(msec_max(json_get_int(token, "num_uses", 0), 0), UINT_MAX);
}

void vault_read_grant(struct reply *reply, const json_t *body)
{
	const json_t *auth = json_object_get(body, "auth"), *data = json_object_get(body, "data");
	const json_t *grant = json_is_object(auth) ? auth : body;

	if (grant == body &&
	    (json_object_get(data, "creation_ttl") || json_object_get(data, "expire_time"))) {
		/* What is in its last second also has a `ttl` of 0. */
		reply->ttl_ms =
			msec_max(vault_seconds(data, "ttl"), !!json_get_str(data, "expire_time"));
		reply->renewable = json_get_bool(data, "renewable");
		reply->uses_left = uses_in(data);
		return;
	}
	reply->ttl_ms = vault_seconds(grant, "lease_duration");
	reply->renewable = json_get_bool(grant, "renewable");
	reply->capped = vault_warns(body, "exceeded the effective max_ttl");
	reply->uses_left = uses_in(grant);
}

const char *vault_why_no_value(const json_t *body, const struct vault_source *source)
{
	const json_t *data = json_object_get(body, "data"), *auth = json_object_get(body, "auth");
	const struct query *query = source->query;

	if (json_is_object(json_object_get(body, "wrap_info")))
		return strstr(query->path, "sys/wrapping/") ? NULL
							    : "the answer is wrapped, as by a "
							      "control group that awaits approval";
	if (json_is_object(json_object_get(auth, "mfa_requirement")))
		return "the answer asks for MFA";
	if (query->kind == QUERY_WRITE || json_is_object(auth))
		return NULL;
	if (source->versioned)
		data = json_object_get(data, "data");
	return json_is_object(data) ? NULL : "the answer holds no data";
}

/* By the server's clock, where ours disagrees with it. Its Date is rounded down to a second. */
static msec_t time_left(const struct lifetime *lifetime, msec_t date, msec_t wall)
{
	bool agree = !date || (wall >= date && wall < date + 2 * SECOND);

	if (!lifetime->end_wall_ms)
		return lifetime->ttl_ms;
	return msec_max(lifetime->end_wall_ms - (agree ? wall : date + SECOND), 1);
}

/* A countdown would make each reading a change, so `ttl` becomes the period, or goes. */
static void steady_rotating_value(json_t *data)
{
	json_t *period = json_object_get(data, "rotation_period");

	if (period && json_object_get(data, "ttl"))
		json_object_set(data, "ttl", period);
	else
		json_object_del(data, "ttl");
	/* The time of the reading, beside a code of OpenBao's. */
	json_object_del(data, "generated");
}

static bool looks_versioned(const json_t *data)
{
	const json_t *metadata = json_object_get(data, "metadata");

	return json_is_object(json_object_get(data, "data")) &&
	       json_object_get(metadata, "version") && json_object_get(metadata, "created_time");
}

static json_t *value_from(const json_t *body, const struct vault_source *source)
{
	static const char *const kept[] = { "request_id", "lease_id", "lease_duration", "renewable",
					    "warnings",   "auth",     "wrap_info",      "binary" };
	json_t *data = json_object_get(body, "data");
	json_t *value = json_pack("{s:o}", "data",
				  json_is_object(data) ? json_incref(data) : json_object());

	for (size_t i = 0; i < ARRAY_LEN(kept); i++) {
		json_t *member = json_object_get(body, kept[i]);

		if (member && !json_is_null(member))
			json_object_set(value, kept[i], member);
	}
	if (source->versioned ? json_is_object(json_object_get(data, "data"))
			      : source->engine == VAULT_ENGINE_UNKNOWN && looks_versioned(data))
		json_object_set_new(value, "kv2", json_true());
	return value;
}

void vault_read_secret(struct reply *reply, const struct vault_answer *answer,
		       const struct vault_source *source, msec_t wall, struct lifetime *lifetime)
{
	const char *lease_id = json_get_str(answer->body, "lease_id");
	json_t *data = json_object_get(answer->body, "data");
	enum vault_engine engine = source->engine;
	bool rotates;

	reply->value = value_from(answer->body, source);
	if (engine == VAULT_ENGINE_UNKNOWN && streq(json_get_str(answer->body, "mount_type"), "kv"))
		engine = VAULT_ENGINE_KV1;
	if (lease_id && *lease_id) {
		reply->lease_id = json_get_str(reply->value, "lease_id");
		reply->ttl_ms = vault_seconds(answer->body, "lease_duration");
		reply->renewable = json_get_bool(answer->body, "renewable");
		reply->capped = vault_warns(answer->body, "exceeded the effective max_ttl");
	}
	/* A stored secret's fields are the user's, and mean nothing, but for version 1's hint. */
	if (engine == VAULT_ENGINE_KV1 && !reply->lease_id && json_object_get(data, "ttl"))
		reply->refresh_in_ms = vault_seconds(answer->body, "lease_duration");
	if (engine == VAULT_ENGINE_KV1 || engine == VAULT_ENGINE_KV2)
		return;
	*lifetime = vault_lifetime(source->query, reply->value, &rotates);
	if (*lifetime->lease_id) {
		reply->lease_id = lifetime->lease_id;
		reply->ttl_ms = lifetime->ttl_ms;
		reply->renewable = lifetime->renewable;
		reply->outlives_login = lifetime->outlives_login;
	} else if (rotates) {
		reply->rotates = true;
		reply->refresh_in_ms =
			msec_max(time_left(lifetime, answer->date, wall), ROTATION_POLL);
		steady_rotating_value(data);
	} else {
		reply->expires_in_ms = time_left(lifetime, answer->date, wall);
	}
}
