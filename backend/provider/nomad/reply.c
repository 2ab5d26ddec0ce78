#include "backend/provider/nomad/reply.h"

#include "backend/provider/credential.h"

#include <string.h>

/* The first row that fits decides; an answer that fits none is not Nomad's. */
static const struct {
	int status;
	const char *words;
	enum outcome outcome;
} rules[] = {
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
};

static void add_parameter(struct buf *target, const char *name, const char *value)
{
	if (!value || !*value)
		return;
	buf_printf(target, "&%s=", name);
	http_add_encoded(target, value, strlen(value), "");
}

char *nomad_target(const struct query *query, const struct nomad_settings *server,
		   const char *token)
{
	AUTO_JSON json_t *claims = credential_jwt_claims(token ? token : "");
	AUTO_FREE char *path = xstrdup(query->path);
	char *rest = path;
	const char *space, *region;
	struct buf target = { 0 };

	strsep(&rest, "@");
	space = strsep(&rest, ".");
	region = rest && *rest ? rest : server->region;
	if (!space || !*space)
		space = json_get_str(claims, "nomad_namespace");
	if (!space)
		space = server->namespace;
	if (query->kind != QUERY_LIST && !http_path_is_plain(path))
		return NULL;
	buf_add_str(&target, query->kind == QUERY_LIST ? "/v1/vars?prefix=" : "/v1/var/");
	http_add_encoded(&target, path, strlen(path), "/");
	if (query->kind != QUERY_LIST)
		buf_add_char(&target, '?');
	add_parameter(&target, "namespace", space && *space ? space : "default");
	add_parameter(&target, "region", region);
	return buf_take(&target);
}

static json_t *value_from(enum query_kind kind, json_t *body)
{
	json_t *items = json_object_get(body, "Items"), *entry, *value;
	size_t index;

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

static void classify_error(struct verdict *verdict, const struct http_response *response,
			   const char *token)
{
	const char *said = buf_str(&response->body);
	AUTO_JSON json_t *hidden = json_text(token);
	bool plain = !strchr("<{", said[strspn(said, " \t\r\n")]) && !strstr(said, "HTTPS server");

	for (size_t i = 0; plain && i < ARRAY_LEN(rules); i++) {
		if (rules[i].status == response->status && strstr(said, rules[i].words)) {
			verdict_quote(verdict, rules[i].outcome, said, response->status, hidden);
			if (rules[i].outcome == OUTCOME_OUTAGE)
				verdict->reason = REASON_NO_LEADER;
			return;
		}
	}
	verdict_from_stranger(verdict, response, "Nomad");
}

static json_t *parse_success(const struct http_response *response)
{
	return response->status == 200 ? http_json(response) : NULL;
}

json_t *nomad_classify(struct verdict *verdict, enum query_kind kind,
		       const struct http_response *response, const char *token)
{
	AUTO_JSON json_t *body = NULL;
	json_t *value;

	if (verdict_from_transport(verdict, response))
		return NULL;
	body = parse_success(response);
	value = value_from(kind, body);
	if (value)
		*verdict = (struct verdict){ .outcome = OUTCOME_OK };
	else
		classify_error(verdict, response, token);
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
		classify_error(verdict, response, token);
	return verdict->outcome == OUTCOME_OK ? json_incref(body) : NULL;
}

void nomad_classify_probe(struct verdict *verdict, const struct http_response *response)
{
	AUTO_JSON json_t *leader = parse_success(response);

	if (json_is_string(leader)) {
		verdict_set(verdict, json_string_length(leader) ? OUTCOME_OK : OUTCOME_OUTAGE,
			    "No cluster leader");
		verdict->reason = REASON_NO_LEADER;
	} else if (!verdict_from_transport(verdict, response)) {
		classify_error(verdict, response, NULL);
	}
	/* A task's socket refuses whatever has no token, but it is there to refuse. */
	if (verdict->outcome == OUTCOME_DENIED || verdict->reason == REASON_THROTTLED)
		verdict->outcome = OUTCOME_OK;
	else if (verdict->outcome != OUTCOME_OK)
		verdict->outcome = OUTCOME_OUTAGE;
}
