/* What to ask a provider for. Within a task, queries with one key are one secret. Any thread. */
#pragma once

#include "backend/base/json.h"

enum provider_kind {
#define PROVIDER(kind, type) kind,
#include "backend/provider/list.h"
#undef PROVIDER
	PROVIDER_KINDS
};

enum query_kind {
	QUERY_READ,
	QUERY_LIST,
	QUERY_DISCOVER, /* a service's instances; with no name in the path, the services */
	QUERY_WRITE,
	QUERY_TOKEN, /* the login's own, as the field "token"; the lease engine answers it itself */
};

struct query {
	enum provider_kind provider;
	enum query_kind kind;
	/*
	 * Vault: PATH[?version=N]
	 * Nomad: PATH[@NAMESPACE[.REGION]], or to discover [COUNT|KEY|]NAME[@REGION]
	 * Consul: PATH[?OPTIONS][@DATACENTER], to which discovery may add ~NEAR
	 */
	char *path;
	json_t *params; /* an object for a write, otherwise NULL */
	char *key;      /* all of the above as one string; it may hold a secret parameter */
};

#define AUTO_QUERY CLEANUP(query_free)

/* Normalises the path, and takes a reference to `params`. */
void query_init(struct query *query, enum provider_kind provider, enum query_kind kind,
		const char *path, json_t *params);
void query_copy(struct query *copy, const struct query *query);
void query_free(struct query *query);

json_t *query_to_json(const struct query *query);
/* False if `json` is not what query_to_json() makes. */
bool query_from_json(struct query *query, const json_t *json);

/* As in "vault", and back; false for a name that is no provider's. */
const char *provider_name(enum provider_kind provider);
bool provider_parse(const char *name, enum provider_kind *provider);

static inline const char *query_verb(enum query_kind kind)
{
	return (const char *[]){ "read", "list", "discover", "write", "get" }[kind];
}
