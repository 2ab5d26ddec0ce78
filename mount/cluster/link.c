#include "mount/cluster/link.h"

#include "mount/tasks/tasks.h"

static json_t *configured(void)
{
	return json_object_get(json_object_get(tasks_config(), "sources"), "nomad");
}

const char *link_problem(void)
{
	const json_t *auth = json_object_get(configured(), "auth");

	if (!json_object_get(configured(), "server"))
		return "the host has no nomad block";
	if (!json_get_str(auth, "file") && !json_get_str(auth, "value"))
		return "the host's nomad block has no token";
	return NULL;
}

void link_open(struct link *link)
{
	link->source = json_incref(configured());
	link->provider = provider_open(json_object_get(link->source, "server"));
}

bool link_is_current(const struct link *link)
{
	return json_equal(link->source, configured());
}

void link_close(struct link *link)
{
	if (link->provider)
		link->provider->ops->close(link->provider);
	json_decref(link->source);
	*link = (struct link){ 0 };
}

void link_prepare(const struct link *link, struct nomad_call *call,
		  void (*done)(struct call *call, const struct reply *reply))
{
	call->call = (struct call){ .op = CALL_FETCH,
				    .auth = json_object_get(link->source, "auth"),
				    .done = done };
}

char *link_explain(const struct nomad_call *call, const struct reply *reply, const char *right)
{
	if (call->status == 403)
		return xasprintf("the host's Nomad token lacks %s, or is not valid; see `leasefs "
				 "doctor --policy`",
				 right);
	if (reply->reason == REASON_NO_CREDENTIAL)
		return xasprintf("the host has no Nomad token: %s", reply->cause);
	return xasprintf("Nomad: %s", reply->cause);
}
