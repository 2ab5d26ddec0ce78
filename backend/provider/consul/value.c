#include "backend/provider/consul/value.h"

#include <string.h>

/* Takes `keys`. */
static json_t *list_of(json_t *keys)
{
	return json_pack("{s:{s:o}}", "data", "keys", keys);
}

/* What follows `prefix` in the pair's key; NULL if it is no pair of that prefix. */
static const char *name_under(const json_t *pair, const char *prefix)
{
	const char *key = json_get_str(pair, "Key"), *rest = key ? str_after(key, prefix) : NULL;

	return rest ? rest + strspn(rest, "/") : NULL;
}

json_t *consul_fields(const json_t *body, const char *prefix, bool is_folder)
{
	AUTO_JSON json_t *fields = json_object(), *binary = json_array();
	json_t *pair;
	size_t index;

	json_array_foreach(body, index, pair) {
		const char *name = name_under(pair, prefix);
		json_t *encoded = json_object_get(pair, "Value"), *text;
		AUTO_BUF struct buf bytes = { 0 };

		if (!name || (!json_is_null(encoded) && !json_to_bytes(encoded, &bytes)))
			return NULL;
		if (!is_folder)
			name = "value";
		else if (!*name || name[strlen(name) - 1] == '/')
			continue;
		text = json_stringn(buf_str(&bytes), bytes.len);
		if (!text)
			json_array_append_new(binary, json_text(name));
		json_object_set_new_nocheck(fields, name, text ? text : json_incref(encoded));
	}
	return json_array_size(body) ? json_pack("{s:O, s:O}", "data", fields, "binary", binary)
				     : NULL;
}

json_t *consul_pairs(const json_t *body, const char *prefix)
{
	AUTO_JSON json_t *pairs = json_array();
	json_t *given;
	size_t index;

	json_array_foreach(body, index, given) {
		const char *name = name_under(given, prefix);
		json_t *pair;

		if (!name)
			return NULL;
		pair = json_copy(given);
		json_object_set(pair, "Path", json_object_get(given, "Key"));
		json_object_set_new(pair, "Key", json_text(name));
		json_array_append_new(pairs, pair);
	}
	return json_is_array(body) ? list_of(json_incref(pairs)) : NULL;
}

/* The worst of the checks' states; "" if one is of no known kind. */
static const char *status_of(const json_t *checks)
{
	static const char *const states[] = { "passing", "warning", "critical", "maintenance", "" };
	const size_t maintenance = 3;
	const json_t *check;
	size_t worst = 0, index;

	json_array_foreach(checks, index, check) {
		const char *id = json_get_str(check, "CheckID");
		size_t state = 0;

		while (*states[state] && !streq(json_get_str(check, "Status"), states[state]))
			state++;
		if (id &&
		    (streq(id, "_node_maintenance") || str_after(id, "_service_maintenance:")))
			state = maintenance;
		if (state > worst)
			worst = state;
	}
	return states[worst];
}

static json_t *instance_from(const json_t *entry)
{
	static const char *const names[][3] = {
		{ "Node", "Node", "Node" },
		{ "NodeID", "Node", "ID" },
		{ "NodeAddress", "Node", "Address" },
		{ "NodeTaggedAddresses", "Node", "TaggedAddresses" },
		{ "NodeMeta", "Node", "Meta" },
		{ "ServiceMeta", "Service", "Meta" },
		{ "Address", "Service", "Address" },
		{ "ServiceTaggedAddresses", "Service", "TaggedAddresses" },
		{ "ID", "Service", "ID" },
		{ "Name", "Service", "Service" },
		{ "Tags", "Service", "Tags" },
		{ "Port", "Service", "Port" },
		{ "Weights", "Service", "Weights" },
	};
	json_t *checks = json_object_get(entry, "Checks");
	json_t *instance = json_pack("{s:O*, s:s}", "Checks", checks, "Status", status_of(checks));

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		json_object_set(instance, names[i][0],
				json_object_get(json_object_get(entry, names[i][1]), names[i][2]));
	if (!json_string_length(json_object_get(instance, "Address")))
		json_object_set(instance, "Address", json_object_get(instance, "NodeAddress"));
	return instance;
}

json_t *consul_instances(const json_t *body)
{
	AUTO_JSON json_t *instances = json_array();
	const json_t *entry;
	size_t index;

	json_array_foreach(body, index, entry) {
		if (!json_get_str(json_object_get(entry, "Service"), "Service"))
			return NULL;
		json_array_append_new(instances, instance_from(entry));
	}
	return json_is_array(body) ? list_of(json_incref(instances)) : NULL;
}

json_t *consul_services(json_t *body)
{
	AUTO_JSON json_t *services = json_array();
	const char *name;
	json_t *tags;

	json_object_foreach(body, name, tags) {
		if (!json_is_array(tags))
			return NULL;
		json_array_append_new(
			services, json_pack("{s:o, s:O}", "Name", json_text(name), "Tags", tags));
	}
	return json_is_object(body) ? list_of(json_incref(services)) : NULL;
}
