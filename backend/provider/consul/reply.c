#include "backend/provider/consul/reply.h"

#include "backend/provider/consul/value.h"

#include <string.h>

const struct error_rule consul_errors[] = {
	{ 403, "Permission denied", OUTCOME_DENIED },
	{ 403, "ACL not found", OUTCOME_DENIED },
	{ 403, "token does not exist", OUTCOME_DENIED },
	{ 500, "No cluster leader", OUTCOME_OUTAGE },
	{ 500, "No known Consul servers", OUTCOME_OUTAGE },
	{ 500, "failed to get conn", OUTCOME_OUTAGE },
	{ 500, "", OUTCOME_TRANSIENT },
	{ 400, "", OUTCOME_DENIED },
	{ 0 },
};

/* A query's path, cut up. */
struct selector {
	char *name; /* of the key, the prefix or the service; the others point behind it */
	char *options, *datacenter, *near;
	bool is_list; /* the answer has many keys or services, and is filtered */
};

#define AUTO_SELECTOR CLEANUP(selector_free)

static void selector_free(struct selector *selector)
{
	free(selector->name);
}

static char *cut_at(char *text, const char *mark)
{
	strsep(&text, mark);
	return text;
}

static struct selector selector_of(const struct query *query)
{
	struct selector selector = { .name = xstrdup(query->path) };

	if (query->kind == QUERY_DISCOVER)
		selector.near = cut_at(selector.name, "~");
	selector.datacenter = cut_at(selector.name, "@");
	selector.options = cut_at(selector.name, "?");
	selector.is_list = query->kind != QUERY_READ || !*selector.name ||
			   selector.name[strlen(selector.name) - 1] == '/';
	return selector;
}

/* The value of `name` in NAME=VALUE&…, or else `otherwise`. */
static void add_option(struct buf *target, const char *options, const char *name,
		       const char *otherwise)
{
	AUTO_FREE char *copy = xstrdup(options);
	const char *value = NULL;

	for (char *rest = copy, *option; !value && (option = strsep(&rest, "&"));)
		if (streq(strsep(&option, "="), name))
			value = option;
	http_add_parameter(target, name, value && *value ? value : otherwise);
}

/* Ends the target. Only these options are passed on, since others would change what is answered. */
static char *add_place(struct buf *target, const struct selector *selector,
		       const struct consul_settings *server)
{
	http_add_parameter(target, "dc",
			   selector->datacenter ? selector->datacenter : server->datacenter);
	add_option(target, selector->options, "ns", server->namespace);
	add_option(target, selector->options, "partition", server->partition);
	add_option(target, selector->options, "peer", NULL);
	add_option(target, selector->options, "sameness-group", NULL);
	http_add_parameter(target, "near", selector->near);
	return buf_take(target);
}

char *consul_target(const struct query *query, const struct consul_settings *server)
{
	AUTO_SELECTOR struct selector selector = selector_of(query);
	bool is_key = query->kind != QUERY_DISCOVER;
	struct buf target = { 0 };

	if (*selector.name && !http_path_is_plain(selector.name))
		return NULL;
	buf_add_str(&target, is_key           ? "/v1/kv/"
			     : *selector.name ? "/v1/health/service/"
					      : "/v1/catalog/services");
	http_add_encoded(&target, selector.name, strlen(selector.name), is_key ? "/" : "");
	buf_add_str(&target, is_key && selector.is_list ? "?recurse" : "?");
	return add_place(&target, &selector, server);
}

static json_t *value_from(enum query_kind kind, const struct selector *selector, json_t *body)
{
	if (kind == QUERY_DISCOVER)
		return *selector->name ? consul_instances(body) : consul_services(body);
	return kind == QUERY_LIST ? consul_pairs(body, selector->name)
				  : consul_fields(body, selector->name, selector->is_list);
}

/* Consul's own 404 has no body, and an index to wait on. */
static bool has_no_key(const struct query *query, const struct http_response *response)
{
	return query->kind != QUERY_DISCOVER && response->status == 404 && !response->body.len &&
	       http_header(response, "X-Consul-Index");
}

json_t *consul_classify(struct verdict *verdict, const struct query *query,
			const struct http_response *response, const char *token)
{
	AUTO_SELECTOR struct selector selector = selector_of(query);
	AUTO_JSON json_t *body = NULL;
	json_t *value;

	if (verdict_from_transport(verdict, response))
		return NULL;
	if (response->status == 200)
		body = http_json(response);
	else if (has_no_key(query, response))
		body = json_array();
	value = value_from(query->kind, &selector, body);
	if (value)
		*verdict = (struct verdict){ .outcome = OUTCOME_OK };
	else if (has_no_key(query, response))
		verdict_set(verdict, OUTCOME_MISSING, "no such key (404)");
	else
		verdict_from_words(verdict, response, consul_errors, "Consul", token);
	return value;
}

/* Takes `segment`. */
static json_t *right(const char *resource, json_t *segment)
{
	return json_pack("{s:s, s:o, s:s}", "Resource", resource, "Segment", segment, "Access",
			 "read");
}

/* A prefix needs either of its two, since a policy's "app/" serves for "app". A service both. */
static json_t *rights_for(const struct query *query, const char *name)
{
	AUTO_FREE char *folder = xasprintf("%s/", name);

	if (query->kind != QUERY_DISCOVER)
		return json_pack("[o, o]", right("key", json_text(name)),
				 right("key", json_text(folder)));
	return json_pack("[o, o*]", right("service", json_text(name)),
			 *name ? right("node", json_string("")) : NULL);
}

bool consul_doubt(const struct query *query, const struct consul_settings *server,
		  const struct verdict *verdict, const json_t *value, char **target, char **body)
{
	AUTO_SELECTOR struct selector selector = selector_of(query);
	const json_t *keys = json_object_get(json_object_get(value, "data"), "keys");
	AUTO_JSON json_t *rights = NULL;
	struct buf out = { 0 };

	if (!selector.is_list || (verdict->outcome != OUTCOME_MISSING &&
				  !(json_is_array(keys) && !json_array_size(keys))))
		return false;
	rights = rights_for(query, selector.name);
	json_write(&out, rights);
	*body = buf_take(&out);
	buf_add_str(&out, "/v1/internal/acl/authorize?");
	*target = add_place(&out, &selector, server);
	return true;
}

void consul_classify_rights(struct verdict *verdict, const struct query *query,
			    const struct http_response *response, const char *token)
{
	AUTO_JSON json_t *rights = response->status == 200 ? http_json(response) : NULL;
	bool is_key = query->kind != QUERY_DISCOVER;
	size_t allowed = 0, count;
	const json_t *entry;

	if (verdict_from_transport(verdict, response))
		return;
	json_array_foreach(rights, count, entry)
		allowed += json_get_bool(entry, "Allow");
	if ((response->status == 401 && strstr(buf_str(&response->body), "ACL support disabled")) ||
	    (allowed && (is_key || allowed == count)))
		*verdict = (struct verdict){ .outcome = OUTCOME_OK };
	else if (count)
		verdict_set(verdict, OUTCOME_DENIED, "permission denied: the token may not read %s",
			    json_get_bool(json_array_get(rights, 0), "Allow") ? "every node"
									      : "it");
	else
		verdict_from_words(verdict, response, consul_errors, "Consul", token);
}
