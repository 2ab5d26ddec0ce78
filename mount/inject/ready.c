/*
 * A task's `ready`, from a check of Nomad's. Nomad checks from the host, and the notifier from
 * inside the task. A wrong probe would reject good changes, so in doubt there is none.
 */
#include "backend/base/address.h"
#include "mount/inject/task.h"

#include <ctype.h>
#include <string.h>

#define LONGEST_PATH 1024

enum network {
	NETWORK_UNKNOWN,
	NETWORK_HOST,
	NETWORK_GROUP,     /* a namespace that the group's tasks share */
	NETWORK_CONTAINER, /* one of the driver's, with the `ports` that the task lists */
};

static const json_t *group_network(const struct job_task *task)
{
	return json_array_get(json_object_get(task->group, "Networks"), 0);
}

static enum network network_of(const struct job_task *task)
{
	const json_t *config = json_object_get(task->json, "Config");
	const char *group = member_text(group_network(task), "Mode");
	const char *own = task->driver == DRIVER_EXEC ? "" : member_text(config, "network_mode");

	if (streq(group, "bridge") || str_after(group, "cni/"))
		return *own ? NETWORK_UNKNOWN : NETWORK_GROUP;
	if ((*group && !streq(group, "host")) || json_object_get(config, "port_map"))
		return NETWORK_UNKNOWN;
	if (task->driver == DRIVER_EXEC || streq(own, "host"))
		return NETWORK_HOST;
	return streq(own, "none") || strpbrk(own, ":$") ? NETWORK_UNKNOWN : NETWORK_CONTAINER;
}

static bool has_port(const struct job_task *task, const char *label)
{
	static const char *const kinds[] = { "ReservedPorts", "DynamicPorts" };
	const json_t *port;
	size_t i;

	for (size_t kind = 0; kind < ARRAY_LEN(kinds); kind++)
		json_array_foreach(json_object_get(group_network(task), kinds[kind]), i, port)
			if (*label && streq(member_text(port, "Label"), label))
				return true;
	return false;
}

static bool lists_port(const json_t *task, const char *label)
{
	const json_t *port;
	size_t i;

	json_array_foreach(json_object_get(json_object_get(task, "Config"), "ports"), i, port)
		if (streq(json_string_value(port), label))
			return true;
	return false;
}

/* For a group's check that names no task. */
static bool answers_at(const struct job_task *task, const char *label)
{
	const json_t *other;
	size_t i;

	json_array_foreach(json_object_get(task->group, "Tasks"), i, other)
		if (other != task->json && task_is_lasting(other) &&
		    (!lists_port(task->json, label) || lists_port(other, label)))
			return false;
	return true;
}

/* As Nomad spells a port's variable. */
static json_t *with_variable(const char *before, const char *prefix, const char *label)
{
	AUTO_FREE char *name = xstrdup(label);

	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '.')
			*at = '_';
	return json_sprintf("%s${%s%s}", before, prefix, name);
}

/* `is_inner`: Nomad goes to the task's own address, and so takes a number for the port. */
static json_t *address_of(const struct job_task *task, const char *label, bool is_inner)
{
	enum network network = network_of(task);
	AUTO_FREE char *numeric = xasprintf("127.0.0.1:%s", label);
	struct address address;
	struct err ignored;

	if (network == NETWORK_UNKNOWN || (network == NETWORK_HOST && is_inner))
		return NULL;
	if (!has_port(task, label))
		return is_inner && address_parse(&address, numeric, &ignored) == 0
			       ? json_string(numeric)
			       : NULL;
	if (network == NETWORK_HOST)
		return with_variable("", READY_ADDRESS_PREFIX, label);
	if (network == NETWORK_CONTAINER && !is_inner && !lists_port(task->json, label))
		return NULL;
	return with_variable("127.0.0.1:", READY_PORT_PREFIX, label);
}

/* The path of a check that is a plain GET without TLS, or NULL. */
static const char *plain_path(const json_t *check)
{
	const char *path = member_text(check, "Path"), *method = member_text(check, "Method");
	AUTO_FREE char *url = xasprintf("http://127.0.0.1%s", path);
	struct address address;
	struct err ignored;

	if (strcasecmp(member_text(check, "Type"), "http") != 0 ||
	    !strcasecmp(member_text(check, "Protocol"), "https") ||
	    (*method && !streq(method, "GET")) || *member_text(check, "Body") ||
	    json_object_size(json_object_get(check, "Header")) || *path != '/' ||
	    strlen(path) > LONGEST_PATH || strpbrk(path, "{#"))
		return NULL;
	return address_parse_url(&address, url, NULL, &ignored) == 0 ? path : NULL;
}

static json_t *probe_for(const struct job_task *task, const json_t *service, const json_t *check,
			 bool is_own)
{
	const char *label = check_setting(service, check, "PortLabel"),
		   *owner = check_setting(service, check, "TaskName"),
		   *mode = member_text(check, "AddressMode"), *path = plain_path(check);
	bool exposed = json_get_bool(check, "Expose");
	AUTO_JSON json_t *address = NULL;

	/* A check that deployments ignore may well fail for a task that works. */
	if (!text_has_word(" http tcp grpc ", member_text(check, "Type")) ||
	    streq(check_setting(service, check, "OnUpdate"), "ignore") ||
	    *member_text(service, "Address") || streq(mode, "alloc_ipv6"))
		return NULL;
	/* Its own port is then a proxy's. */
	if (exposed)
		label = member_text(service, "PortLabel");
	if (!is_own && !(*owner ? streq(owner, task->name) : answers_at(task, label)))
		return NULL;
	address = address_of(task, label, exposed || text_has_word(" driver alloc ", mode));
	if (!address || !path)
		return json_pack("{s:O}", "tcp", address);
	return json_pack("{s:s++}", "http", "http://", json_string_value(address), path);
}

/* The first over HTTP, or else the first. */
static void find_probe(const struct job_task *task, const json_t *holder, json_t **best)
{
	const json_t *service, *check;
	size_t i, j;

	json_array_foreach(json_object_get(holder, "Services"), i, service) {
		json_array_foreach(json_object_get(service, "Checks"), j, check) {
			AUTO_JSON json_t *probe =
				probe_for(task, service, check, holder == task->json);

			if (*best && (json_get_str(*best, "http") || !json_get_str(probe, "http")))
				continue;
			json_decref(*best);
			*best = json_incref(probe);
		}
	}
}

json_t *ready_probe(const struct job_task *task, json_t *names)
{
	json_t *probe = NULL;
	const char *at;
	size_t len;

	find_probe(task, task->json, &probe);
	find_probe(task, task->group, &probe);
	at = reference_find(member_text(probe, json_get_str(probe, "http") ? "http" : "tcp"), &len);
	if (at)
		json_object_setn(names, at + 2, len, json_true());
	return probe;
}
