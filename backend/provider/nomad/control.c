#include "backend/provider/nomad/control.h"

#include "backend/provider/credential.h"
#include "backend/provider/nomad/nomad.h"

#include <string.h>

/* Without a leader, Nomad holds a request for 5 s before it says so. */
#define TIMEOUT (6 * SECOND)

static struct nomad_call *call_of(const struct remote_call *rc)
{
	return container_of(rc->call, struct nomad_call, call);
}

static void on_response(struct cluster_request *request, const struct http_response *response)
{
	struct remote_call *rc = container_of(request, struct remote_call, request);
	AUTO_JSON json_t *value =
		nomad_classify_object(&rc->verdict, response, buf_str(&rc->credential.text));

	if (call_of(rc)->this_host_only && response->status && !response->from_this_host)
		verdict_set(&rc->verdict, OUTCOME_OUTAGE, "that agent is on another host");
	if (cluster_fail_over(request, response, &rc->verdict))
		return;
	call_of(rc)->status = response->status;
	rc->reply.value = json_incref(value);
	remote_finish(rc);
}

static void on_token_read(struct remote_call *rc)
{
	struct nomad_call *call = call_of(rc);
	const char *token = buf_str(&rc->credential.text);

	if (rc->verdict.outcome == OUTCOME_OK && !credential_is_whole(token))
		verdict_set(&rc->verdict, OUTCOME_TRANSIENT, "%s is not a whole token",
			    rc->credential.source);
	blocking_prepare(&nomad_dialect, &rc->request, call->target, token, WORK_OTHER,
			 call->timeout_ms);
	rc->request.body = call->body;
	if (rc->verdict.outcome != OUTCOME_OK) {
		rc->verdict.reason = REASON_NO_CREDENTIAL;
		remote_finish(rc);
		return;
	}
	rc->request.http.method = call->method;
	rc->request.http.once = call->once;
	rc->request.done = on_response;
	cluster_send(&rc->request, &rc->remote->cluster);
}

static void begin(struct remote_call *rc)
{
	remote_read_token(rc, on_token_read);
}

/* Takes `target` and `body`. */
static void prepare(struct provider *provider, struct nomad_call *call, const char *method,
		    char *target, json_t *body)
{
	struct buf text = { 0 };

	if (body)
		json_write(&text, body);
	json_decref(body);
	*call = (struct nomad_call){
		.call = call->call, .method = method, .body = text.data, .timeout_ms = TIMEOUT
	};
	call->target = target;
	remote_start(provider, &call->call, sizeof(struct remote_call), begin);
}

void nomad_lock(struct provider *provider, struct nomad_call *call, enum nomad_lock_op op,
		const char *name, const char *id)
{
	static const char *const verbs[] = { [NOMAD_LOCK_ACQUIRE] = "acquire",
					     [NOMAD_LOCK_RENEW] = "renew",
					     [NOMAD_LOCK_RELEASE] = "release" };
	const struct remote *remote = container_of(provider, struct remote, provider);
	AUTO_FREE char *path = xasprintf(NOMAD_LOCKS "%s", name);
	AUTO_FREE char *target = nomad_dialect.target(
		&(struct query){ .kind = QUERY_READ, .path = path }, remote->cluster.server, NULL);

	if (op == NOMAD_LOCK_DELETE)
		prepare(provider, call, "DELETE", xstrdup(target), NULL);
	else
		prepare(provider, call, "PUT", xasprintf("%s&lock-%s", target, verbs[op]),
			json_pack("{s:{s:s, s:o, s:s}}", "Lock", "ID", id, "TTL",
				  json_sprintf("%llds", (long long)(NOMAD_LOCK_TTL / SECOND)),
				  "LockDelay", "1s"));
}

void nomad_read_agent(struct provider *provider, struct nomad_call *call)
{
	prepare(provider, call, "GET", xstrdup("/v1/agent/self"), NULL);
	call->this_host_only = true;
}

const char *nomad_agent_node(const json_t *agent)
{
	const char *node =
		json_get_str(json_object_get(json_object_get(agent, "stats"), "client"), "node_id");

	return node && *node ? node : NULL;
}

static char *allocation_target(const char *before, const char *id, const char *after)
{
	struct buf target = { 0 };

	buf_add_str(&target, before);
	http_add_encoded(&target, id, strlen(id), "");
	buf_add_str(&target, after);
	return buf_take(&target);
}

void nomad_read_allocation(struct provider *provider, struct nomad_call *call, const char *id)
{
	prepare(provider, call, "GET", allocation_target("/v1/allocation/", id, ""), NULL);
}

const char *nomad_allocation_problem(const json_t *allocation, const char *node, const char *task)
{
	const json_t *state = json_object_get(json_object_get(allocation, "TaskStates"), task);

	if (!streq(json_get_str(allocation, "NodeID"), node))
		return "its allocation is on another node";
	if (!streq(json_get_str(allocation, "ClientStatus"), "running") ||
	    !streq(json_get_str(allocation, "DesiredStatus"), "run"))
		return "its allocation is not running";
	return streq(json_get_str(state, "State"), "running") ? NULL : "its task is not running";
}

void nomad_restart_task(struct provider *provider, struct nomad_call *call, const char *allocation,
			const char *task, msec_t timeout_ms)
{
	prepare(provider, call, "POST",
		allocation_target("/v1/client/allocation/", allocation, "/restart"),
		json_pack("{s:o}", "TaskName", json_text(task)));
	call->timeout_ms = timeout_ms;
	call->once = true;
}
