/* From the path that a user wrote to the one that Vault is asked. Pure. */
#pragma once

#include "backend/provider/vault/reply.h"

enum vault_engine { VAULT_ENGINE_UNKNOWN, VAULT_ENGINE_KV1, VAULT_ENGINE_KV2, VAULT_ENGINE_OTHER };

struct vault_mount {
	enum vault_engine engine;
	size_t len; /* how much of the path names the mount, without its final slash */
};

struct vault_route {
	char *path;     /* as policies see it */
	char *shown;    /* the same, with any parameters that the user wrote */
	char *target;   /* for the request: encoded, after "/v1/" */
	bool versioned; /* under a KV v2 mount's data/ */
	bool may_mint;
	enum vault_raw raw;
};

#define AUTO_ROUTE CLEANUP(vault_route_free)

/* The mount of `path`, from the answer of sys/internal/ui/mounts; unknown if that does not fit. */
struct vault_mount vault_mount_from(const json_t *body, const char *path);
/* How much of `path` comes before a final "?version=N". */
size_t vault_path_len(const char *path);

/* False, with nothing to free, for a path that would lead elsewhere than it says. */
bool vault_route(struct vault_route *route, const struct query *query, struct vault_mount mount);
/* The same with each %XX after the mount decoded, as in consul-template. False without any. */
bool vault_route_decoded(struct vault_route *route, const struct query *query,
			 struct vault_mount mount);
void vault_route_free(struct vault_route *route);
