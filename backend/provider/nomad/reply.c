#include "backend/provider/nomad/reply.h"

#include "backend/provider/credential.h"

#include <string.h>

const struct error_rule nomad_errors[] = {
	{ 404, "variable not found", OUTCOME_MISSING },
	{ 403, "Permission denied", OUTCOME_DENIED },
	{ 403, "ACL token", OUTCOME_DENIED },
	/* The socket that Nomad gives a task. */
	{ 403, "Forbidden", OUTCOME_DENIED },
	{ 401, "Unauthorized", OUTCOME_DENIED },
	{ 500, "No cluster leader", OUTCOME_OUTAGE },
	{ 500, "no servers", OUTCOME_OUTAGE },
	{ 500, "Not ready to serve consistent reads", OUTCOME_OUTAGE },
	{ 500, "failed to get conn", OUTCOME_OUTAGE },
	{ 500, "Unknown allocation", OUTCOME_MISSING },
	{ 500, "", OUTCOME_TRANSIENT },
	{ 400, "", OUTCOME_DENIED },
	{ 0 },
};

/* These cut up `path`, and are false if it would lead elsewhere. */
static bool add_variable(struct buf *target, enum query_kind kind, char *path, char **space,
			 char **region)
{
	*region = path;
	strsep(region, "@");
	*space = strsep(region, ".");
	buf_add_str(target, kind == QUERY_LIST ? "/v1/vars?prefix=" : "/v1/var/");
	http_add_encoded(target, path, strlen(path), "/");
	buf_add_str(target, kind == QUERY_LIST ? "" : "?");
	return kind == QUERY_LIST || http_path_is_plain(path);
}

static bool add_service(struct buf *target, char *path, char **region)
{
	char *bar = strrchr(path, '|'), *name;

	*region = bar ? bar + 1 : path;
	name = strsep(region, "@");
	buf_add_str(target, *name ? "/v1/service/" : "/v1/services");
	http_add_encoded(target, name, strlen(name), "");
	buf_add_char(target, '?');
	if (bar) {
		*bar = '\0';
		http_add_parameter(target, "choose", path);
	}
	return !*name || http_path_is_plain(name);
}

char *nomad_target(const struct query *query, const struct nomad_settings *server,
		   const char *token)
{
	AUTO_JSON json_t *claims = credential_jwt_claims(token ? token : "");
	AUTO_FREE char *path = xstrdup(query->path);
	AUTO_BUF struct buf target = { 0 };
	char *named = NULL, *region;
	const char *space;

	if (query->kind == QUERY_DISCOVER
		    ? !add_service(&target, path, &region)
		    : !add_variable(&target, query->kind, path, &named, &region))
		return NULL;
	space = named && *named ? named : json_get_str(claims, "nomad_namespace");
	if (!space)
		space = server->namespace;
	http_add_parameter(&target, "namespace", space && *space ? space : "default");
	http_add_parameter(&target, "region", region && *region ? region : server->region);
	return buf_take(&target);
}

/* A service, or one of its instances, under consul-template's names. */
static json_t *service_from(const json_t *entry)
{
	static const char *const names[][2] = {
		{ "Name", "ServiceName" },      { "Tags", "Tags" },       { "ID", "ID" },
		{ "Node", "NodeID" },           { "Address", "Address" }, { "Port", "Port" },
		{ "Datacenter", "Datacenter" }, { "JobID", "JobID" },     { "AllocID", "AllocID" },
	};
	json_t *service = json_object();

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		json_object_set(service, names[i][0], json_object_get(entry, names[i][1]));
	return service;
}

/* The list of all services comes inside one of namespaces. */
static json_t *services_from(const json_t *body)
{
	const json_t *inner = json_object_get(json_array_get(body, 0), "Services"), *entry;
	AUTO_JSON json_t *services = json_array();
	size_t index;

	json_array_foreach(inner ? inner : body, index, entry) {
		if (!json_get_str(entry, "ServiceName"))
			return NULL;
		json_array_append_new(services, service_from(entry));
	}
	return json_is_array(body) ? json_pack("{s:{s:O}}", "data", "keys", services) : NULL;
}

static json_t *value_from(enum query_kind kind, json_t *body)
{
	json_t *items = json_object_get(body, "Items"), *entry, *value;
	size_t index;

	if (kind == QUERY_DISCOVER)
		return services_from(body);
	if (kind == QUERY_LIST) {
		json_array_foreach(body, index, entry)
			if (!json_get_str(entry, "Path"))
				return NULL;
		return json_is_array(body) ? json_pack("{s:{s:O}}", "data", "keys", body) : NULL;
	}
	if (!json_is_object(items) && !json_get_str(body, "Path"))
		return NULL;
	/* A Variable that is only a lock has no items. */
	value = json_pack("{s:o, s:O}", "data",
			  json_is_object(items) ? json_incref(items) : json_object(), "variable",
			  body);
	json_object_del(body, "Items");
	return value;
}

static json_t *parse_success(const struct http_response *response)
{
	return response->status == 200 ? http_json(response) : NULL;
}

json_t *nomad_classify(struct verdict *verdict, const struct query *query,
		       const struct http_response *response, const char *token)
{
	AUTO_JSON json_t *body = NULL;
	json_t *value;

	if (verdict_from_transport(verdict, response))
		return NULL;
	body = parse_success(response);
	value = value_from(query->kind, body);
	if (value)
		*verdict = (struct verdict){ .outcome = OUTCOME_OK };
	else
		verdict_from_words(verdict, response, nomad_errors, "Nomad", token);
	return value;
}

json_t *nomad_classify_object(struct verdict *verdict, const struct http_response *response,
			      const char *token)
{
	AUTO_JSON json_t *body = parse_success(response);

	if (verdict_from_transport(verdict, response))
		return NULL;
	if (json_is_object(body) || response->status == 204)
		*verdict = (struct verdict){ .outcome = OUTCOME_OK };
	else if (response->status == 404)
		verdict_set(verdict, OUTCOME_MISSING, "not found (404)");
	else if (response->status == 409)
		verdict_set(verdict, OUTCOME_GONE, "a conflict (409)");
	else
		verdict_from_words(verdict, response, nomad_errors, "Nomad", token);
	return verdict->outcome == OUTCOME_OK ? json_incref(body) : NULL;
}
