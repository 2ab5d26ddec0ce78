/*
 * What the host asks of Nomad for itself, with its own token: Variable locks, and restarts of its
 * node's tasks. The token's file is read for each call. Loop thread.
 */
#pragma once

#include "backend/provider/provider.h"

#define NOMAD_LOCKS "leasefs/locks/"
/* Nomad frees a lock that is not renewed after twice this. It takes no less. */
#define NOMAD_LOCK_TTL (10 * SECOND)

/*
 * Embed it, zeroed, and set `call.auth` and `call.done`. It is sent through a provider of
 * `nomad_type`, and cannot be cancelled. The reply's `value` is Nomad's object. 403 is DENIED, 404
 * MISSING and 409 GONE; a failure to read the token has REASON_NO_CREDENTIAL.
 */
struct nomad_call {
	struct call call;
	int status; /* of the answer; 0 without one */

	const char *method;
	char *target, *body;
	msec_t timeout_ms;
	bool once, this_host_only;
};

enum nomad_lock_op {
	NOMAD_LOCK_ACQUIRE,
	NOMAD_LOCK_RENEW,
	NOMAD_LOCK_RELEASE,
	NOMAD_LOCK_DELETE, /* the Variable, which Nomad refuses while anybody holds it */
};

/* The caller makes up the `id`, so that it can release a lock whose answer was lost. */
void nomad_lock(struct provider *provider, struct nomad_call *call, enum nomad_lock_op op,
		const char *name, const char *id);

/* Only an agent on this host is believed. */
void nomad_read_agent(struct provider *provider, struct nomad_call *call);
/* From that answer; NULL unless the agent is a client. */
const char *nomad_agent_node(const json_t *agent);

void nomad_read_allocation(struct provider *provider, struct nomad_call *call, const char *id);
/* Why that answer does not show `task` running on `node`; or NULL. */
const char *nomad_allocation_problem(const json_t *allocation, const char *node, const char *task);

/* Nomad answers once the task has stopped. */
void nomad_restart_task(struct provider *provider, struct nomad_call *call, const char *allocation,
			const char *task, msec_t timeout_ms);
