#include "backend/provider/query.h"

#include "backend/provider/table.h"

#include <string.h>

/* Drops empty and "." segments, which Vault would redirect away: "/a//b/" and "a/b" are one. */
static char *normalise(const char *path)
{
	struct buf out = { 0 };

	while (*path) {
		size_t len = strcspn(path, "/");

		if (len > 1 || (len == 1 && *path != '.')) {
			if (out.len)
				buf_add_char(&out, '/');
			buf_add(&out, path, len);
		}
		path += len + (path[len] == '/');
	}
	return buf_take(&out);
}

/* Templates can only write `ttl=60`, where a block may write `ttl = 60`: the two are one write. */
static json_t *params_for_key(json_t *params)
{
	json_t *as_text = json_object(), *value;
	const char *name;
	size_t len;

	json_object_keylen_foreach(params, name, len, value) {
		AUTO_BUF struct buf text = { 0 };

		if (json_is_integer(value) || json_is_boolean(value)) {
			json_write(&text, value);
			json_object_setn_new_nocheck(as_text, name, len, json_text(buf_str(&text)));
		} else {
			json_object_setn_nocheck(as_text, name, len, value);
		}
	}
	return as_text;
}

void query_init(struct query *query, enum provider_kind provider, enum query_kind kind,
		const char *path, json_t *params)
{
	struct buf key = { 0 };

	*query = (struct query){ .provider = provider, .kind = kind };
	query->path = provider_type(provider)->exact_paths ? xstrdup(path + strspn(path, "/"))
							   : normalise(path);
	buf_printf(&key, "%s %s %zu:%s", provider_name(provider), query_verb(kind),
		   strlen(query->path), query->path);
	if (kind == QUERY_WRITE) {
		AUTO_JSON json_t *as_text = params_for_key(params);

		query->params = params ? json_incref(params) : json_object();
		json_write(&key, as_text);
	}
	query->key = buf_take(&key);
}

void query_copy(struct query *copy, const struct query *query)
{
	*copy = *query;
	copy->path = xstrdup(query->path);
	copy->params = json_incref(query->params);
	copy->key = xstrdup(query->key);
}

void query_free(struct query *query)
{
	free(query->path);
	json_decref(query->params);
	free(query->key);
	*query = (struct query){ 0 };
}

json_t *query_to_json(const struct query *query)
{
	return json_pack("{s:s, s:s, s:o, s:O*}", "provider", provider_name(query->provider),
			 "kind", query_verb(query->kind), "path", json_text(query->path), "params",
			 query->params);
}

bool query_from_json(struct query *query, const json_t *json)
{
	const char *path = json_get_str(json, "path");
	enum provider_kind provider;

	if (!path || !provider_parse(json_get_str(json, "provider"), &provider))
		return false;
	for (enum query_kind kind = QUERY_READ; kind <= QUERY_TOKEN; kind++) {
		if (streq(json_get_str(json, "kind"), query_verb(kind))) {
			query_init(query, provider, kind, path, json_object_get(json, "params"));
			return true;
		}
	}
	return false;
}
