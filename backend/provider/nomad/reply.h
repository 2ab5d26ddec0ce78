/* What to ask Nomad for a query, and what its answer means. Pure. */
#pragma once

#include "backend/provider/verdict.h"

struct nomad_settings {
	const char *namespace, *region;
};

/*
 * The request's target, which ends in a query string; NULL for a path that would lead elsewhere.
 * The namespace is the query's, else that of the workload whose `token` it is, else the server's.
 */
char *nomad_target(const struct query *query, const struct nomad_settings *server,
		   const char *token);

/* Returns the value (see provider.h) if the verdict is OK, and otherwise NULL. */
json_t *nomad_classify(struct verdict *verdict, const struct query *query,
		       const struct http_response *response, const char *token);
/* Any other call, whose answer is an object or nothing. 404 is MISSING, and 409 GONE. */
json_t *nomad_classify_object(struct verdict *verdict, const struct http_response *response,
			      const char *token);

extern const struct error_rule nomad_errors[];
