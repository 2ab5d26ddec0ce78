/* What to ask Consul for a query, and what its answer means. Pure. */
#pragma once

#include "backend/provider/verdict.h"

struct consul_settings {
	const char *datacenter, *namespace, *partition;
};

/* The request's target, which ends in a query string; NULL for a path that would lead elsewhere. */
char *consul_target(const struct query *query, const struct consul_settings *server);
/*
 * Returns the value (see provider.h) if the verdict is OK, and otherwise NULL. A read gives a key
 * as the field "value", or for a path that ends in "/" each key beneath it as a field.
 */
json_t *consul_classify(struct verdict *verdict, const struct query *query,
			const struct http_response *response, const char *token);

extern const struct error_rule consul_errors[];

/*
 * Consul leaves out of a list what the token may not read, so a refusal looks like an empty list.
 * This gives the request that tells the two apart, which the caller frees; or false if the answer
 * to `query` that became `value` and `verdict` needs none.
 */
bool consul_doubt(const struct query *query, const struct consul_settings *server,
		  const struct verdict *verdict, const json_t *value, char **target, char **body);
/* OK if the answer in doubt stands. */
void consul_classify_rights(struct verdict *verdict, const struct query *query,
			    const struct http_response *response, const char *token);
