/*
 * What Nomad and Consul share: a server that takes a supplied token, gives values without leases,
 * and tells of changes by blocking queries. Such a provider is a dialect of it. Loop thread.
 */
#pragma once

#include "backend/provider/remote.h"

struct dialect {
	const struct provider_type *type;
	const char *token_header, *index_header;
	/* Pure. It ends in a query string; NULL for a path that would lead elsewhere. */
	char *(*target)(const struct query *query, const json_t *server, const char *token);
	/* Pure. Returns the value (see provider.h) if the verdict is OK, and otherwise NULL. */
	json_t *(*classify)(struct verdict *verdict, const struct query *query,
			    const struct http_response *response, const char *token);
	const struct error_rule *errors;
	/* Its answer is filtered, not refused, so it fails only for a token that is not known. */
	struct query token_check;
	/* The last step of a fetch that was not refused, in place of remote_finish(); or NULL. */
	remote_step *fetched;
};

struct blocking {
	struct remote remote;
	const struct dialect *dialect;
};

struct provider *blocking_open(const struct dialect *dialect, json_t *server);

/* Its one login is "token", which is written `token_file = "FILE"`. */
extern const struct login_method blocking_logins[];

/* Sets up a GET of `target`, which the request takes. */
void blocking_prepare(const struct dialect *dialect, struct cluster_request *request, char *target,
		      const char *token, enum work work, msec_t timeout_ms);
/* Sends a request of the call's that changes nothing. It takes `target`, and any `body` to POST. */
void blocking_ask(struct remote_call *rc, char *target, char *body, const char *token,
		  void (*done)(struct cluster_request *, const struct http_response *));

/* A provider's `watch` and `unwatch`. */
void blocking_watch(struct provider *provider, struct watch *watch);
void blocking_unwatch(struct provider *provider, struct watch *watch);
