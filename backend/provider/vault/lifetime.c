/* Engines can be mounted anywhere, and many tokens may not ask where, so the fields decide. */
#include "backend/provider/vault/lifetime.h"

#include "backend/base/digest.h"
#include "backend/provider/validity.h"

#include <stdio.h>
#include <string.h>

enum measure {
	SECONDS_LEFT,
	UNIX_TIME,
	RFC3339_TIME,
	IN_SSH_CERTIFICATE,
	IN_X509, /* a certificate or a revocation list */
	IN_JWT,
	UNTOLD, /* it may be at any moment */
};

/* The first row that gives a time decides. */
static const struct row {
	const char *field, *beside; /* the value has both */
	enum measure measure;
	bool rotates;
	bool only_written; /* when read, it is a published one that is polled like any other */
} rows[] = {
	/* Static roles of database and ldap, then of aws. */
	{ "ttl", "last_vault_rotation", SECONDS_LEFT, .rotates = true },
	{ "expiration", "secret_key", RFC3339_TIME, .rotates = true },
	/* totp on OpenBao, then on Vault, which tells the period only under another grant. */
	{ "expire_time", "code", UNIX_TIME, .rotates = true },
	{ "code", NULL, UNTOLD, .rotates = true },

	{ "expiration", "certificate", .measure = UNIX_TIME },
	{ "certificate", NULL, IN_X509, .only_written = true },
	{ "crl", NULL, IN_X509, .only_written = true },
	{ "signed_key", .measure = IN_SSH_CERTIFICATE },
	{ "secret_id_ttl", "secret_id", .measure = SECONDS_LEFT },
	/* identity, gcp, then whatever else gives an OAuth token or a JWT. */
	{ "ttl", "token", .measure = SECONDS_LEFT },
	{ "token_ttl", "token", .measure = SECONDS_LEFT },
	{ "expires_in", "access_token", .measure = SECONDS_LEFT },
	{ "token", .measure = IN_JWT },
	{ "access_token", .measure = IN_JWT },
	{ "id_token", .measure = IN_JWT },
	{ "service_account_token", .measure = IN_JWT },
	{ "jwt", .measure = IN_JWT },
};

msec_t vault_seconds(const json_t *object, const char *key)
{
	int64_t seconds = json_get_int(object, key, 0);

	return msec_min(msec_max(seconds, 0), VAULT_LONGEST_TTL / SECOND) * SECOND;
}

static struct lifetime until(int64_t unix_time)
{
	int64_t seconds = msec_min(msec_max(unix_time, 0), NEVER / SECOND / 2);

	return (struct lifetime){ .end_wall_ms = seconds * SECOND };
}

static struct lifetime measure(const struct row *row, const json_t *data)
{
	static int64_t (*const readers[])(const char *text) = {
		[RFC3339_TIME] = validity_of_rfc3339,
		[IN_SSH_CERTIFICATE] = validity_of_ssh_certificate,
		[IN_X509] = validity_of_x509,
		[IN_JWT] = validity_of_jwt,
	};
	const char *text = json_get_str(data, row->field);

	switch (row->measure) {
	case SECONDS_LEFT:
		/* A countdown rests at 0 until the rotation really runs. */
		return (struct lifetime){ .ttl_ms = msec_max(vault_seconds(data, row->field),
							     row->rotates) };
	case UNIX_TIME:
		return until(json_get_int(data, row->field, 0));
	case UNTOLD:
		return (struct lifetime){ .ttl_ms = json_object_size(data) == 1 };
	default:
		return until(text ? readers[row->measure](text) : 0);
	}
}

static struct lifetime of_token(const char *path, const json_t *auth)
{
	struct lifetime lifetime = { .ttl_ms = vault_seconds(auth, "lease_duration") };
	const char *name = json_get_str(auth, "accessor");

	if (!name || !*name)
		name = json_get_str(auth, "client_token");
	/* A renewal answers with a token that was somebody's before, and is not ours to revoke. */
	if (!name || !*name || strstr(path, "auth/token/renew"))
		return lifetime;
	snprintf(lifetime.lease_id, sizeof(lifetime.lease_id), "token/%s",
		 digest_bytes(NULL, name, strlen(name)).hex);
	/* Each renewal would spend one of the task's uses. */
	lifetime.renewable = json_get_bool(auth, "renewable") && !json_get_int(auth, "num_uses", 0);
	lifetime.outlives_login =
		json_get_bool(auth, "orphan") || !strstr(path, "auth/token/create");
	return lifetime;
}

struct lifetime vault_lifetime(const struct query *query, const json_t *value, bool *rotates)
{
	const json_t *data = json_object_get(value, "data"), *auth = json_object_get(value, "auth");
	const json_t *wrapping = json_object_get(value, "wrap_info");

	*rotates = false;
	if (json_is_object(auth))
		return of_token(query->path, auth);
	if (json_is_object(wrapping))
		return (struct lifetime){ .ttl_ms = vault_seconds(wrapping, "ttl") };
	for (const struct row *row = rows; row < rows + ARRAY_LEN(rows); row++) {
		struct lifetime lifetime;

		if (!json_object_get(data, row->field) ||
		    (row->beside && !json_object_get(data, row->beside)) ||
		    (row->only_written && query->kind != QUERY_WRITE))
			continue;
		lifetime = measure(row, data);
		if (lifetime.ttl_ms || lifetime.end_wall_ms) {
			*rotates = row->rotates;
			return lifetime;
		}
	}
	return (struct lifetime){ 0 };
}
