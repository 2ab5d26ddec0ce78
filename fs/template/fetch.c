#include "fs/template/fetch.h"

#include "backend/base/digest.h"
#include "fs/template/number.h"

#include <string.h>
#include <sys/param.h>

/* A parameter is copied, and then again with escapes into its query's key. */
#define COPIES_OF_PARAMETER 3

/* Go's parseJSON makes every number a float. A whole one also keeps its digits, for printing. */
static struct value import_number(struct run *run, const json_t *json, struct import import)
{
	AUTO_BUF struct buf text = { 0 };
	struct value spelled, number = value_float(0);

	json_write(&text, json);
	spelled = value_copy_str(run, str_of_buf(&text));
	if (import.from_secret) {
		spelled.type = &type_number;
		return spelled;
	}
	if (!number_parse_float(str_of_buf(&text), &number.real))
		return run_fail(run, "a number is out of range");
	if (spelled.kind != KIND_STRING || !number_is_whole(spelled.str))
		return value_whole_float(run, number.real);
	number.digits = spelled.str.data;
	return number;
}

static struct value import_value(struct run *run, const json_t *json, struct import import,
				 unsigned depth);

static struct value import_object(struct run *run, json_t *object, struct import import,
				  unsigned depth)
{
	struct value map = value_map(run, &type_map);
	const char *name;
	json_t *member;
	size_t len;

	json_object_keylen_foreach(object, name, len, member) {
		struct value key = value_copy_str(run, (struct str){ name, len });

		if (run->failed)
			break;
		key.public = import.public || depth < import.levels_public;
		key.written = import.written ? WRITTEN_ALL : 0;
		dict_put(run, map.dict, key, import_value(run, member, import, depth + 1));
	}
	return map;
}

static struct value import_unmarked(struct run *run, const json_t *json, struct import import,
				    unsigned depth)
{
	struct value list;

	if (json_is_number(json) || (json && json_digits(json)))
		return import_number(run, json, import);
	if (json_is_string(json))
		return value_copy_str(
			run, (struct str){ json_string_value(json), json_string_length(json) });
	if (json_is_object(json))
		return import_object(run, (json_t *)json, import, depth);
	if (json_is_boolean(json))
		return value_bool(json_is_true(json));
	if (!json_is_array(json))
		return value_nil();
	list = value_list(run, &type_list, json_array_size(json));
	for (size_t i = 0; i < value_len(&list); i++)
		list.items[i] = import_value(run, json_array_get(json, i), import, depth + 1);
	return list;
}

static struct value import_value(struct run *run, const json_t *json, struct import import,
				 unsigned depth)
{
	struct value value;

	if (!run_visit(run, depth))
		return VALUE_UNKNOWN;
	value = import_unmarked(run, json, import, depth);
	value.bare = import.from_secret;
	value.public = import.public && !value_is_container(&value);
	value.written = import.written && value.public ? WRITTEN_ALL : 0;
	return value;
}

struct value value_from_json(struct run *run, const json_t *json, struct import import)
{
	return import_value(run, json, import, 0);
}

struct value value_member_str(struct run *run, const json_t *object, const char *key)
{
	const char *text = json_get_str(object, key);
	struct value value = value_copy_str(run, str_of(text ? text : ""));

	value.bare = true;
	return value;
}

struct value fetch_fields(struct run *run, const json_t *reply)
{
	const json_t *data = json_object_get(reply, "data"), *name;
	bool kv2 = json_get_bool(reply, "kv2");
	struct import import = { .from_secret = true, .levels_public = kv2 ? 2 : 1 };
	struct value fields;
	size_t index;

	if (!json_is_object(data))
		return value_map(run, &type_map);
	fields = value_from_json(run, data, import);
	if (run->failed)
		return VALUE_UNKNOWN;
	fields.dict->kv2 = kv2;
	json_array_foreach(json_object_get(reply, "binary"), index, name) {
		const char *key = json_is_string(name) ? json_string_value(name) : "";
		struct value *field = dict_get(fields.dict, str_of(key));
		AUTO_BUF struct buf bytes = { 0 };

		if (!field || !json_to_bytes(json_object_get(data, key), &bytes))
			return run_fail(run, "a binary field of the secret is damaged");
		*field = value_copy_str(run, str_of_buf(&bytes));
		field->bare = true;
	}
	return fields;
}

static json_t *write_params(struct run *run, const struct fetch *fetch)
{
	json_t *params = json_object();
	size_t size = 0;

	for (size_t i = 0; i < fetch->pair_count; i++) {
		struct str pair = fetch->pairs[i].str, name, value;

		size += COPIES_OF_PARAMETER * pair.len;
		if (!run_is_set(run, &fetch->pairs[i]) || !run_afford(run, size) || pair.len == 0)
			continue;
		if (!str_cut(pair, str_of("="), &name, &value) || !str_valid_utf8(pair) ||
		    memchr(name.data, '\0', name.len)) {
			run_fail(run, "argument %zu is not text of the form name=value", i + 2);
			break;
		}
		name = str_trim_space(name);
		value = str_trim_space(value);
		json_object_setn_new_nocheck(params, name.data, name.len,
					     json_stringn_nocheck(value.data, value.len));
	}
	return params;
}

static void make_query(struct run *run, const struct fetch *fetch, struct query *query)
{
	struct str path = str_trim_space(fetch->path->str);
	AUTO_FREE char *text = xmemdup(path.data, MIN(path.len, LIMIT_SECRET_PATH_BYTES));
	AUTO_JSON json_t *params = fetch->kind == QUERY_WRITE ? write_params(run, fetch) : NULL;

	query_init(query, fetch->provider, fetch->kind, text, params);
	if (!run_is_set(run, fetch->path))
		return;
	if (path.len > LIMIT_SECRET_PATH_BYTES)
		run_fail(run, "the path is longer than the limit of %d bytes",
			 LIMIT_SECRET_PATH_BYTES);
	else if (strlen(text) != path.len || !str_valid_utf8(path))
		run_fail(run, "the path is not text");
	else if (!*query->path && fetch->kind != QUERY_LIST && fetch->kind != QUERY_DISCOVER)
		run_fail(run, "the path is empty");
}

/* A sandbox's budget has counted its secrets, so they take none of its rendering's share. */
static struct value convert(struct run *run, const struct fetch *fetch, json_t *reply)
{
	size_t limit = run->memory_limit, before = run_memory(run);
	struct value value = VALUE_UNKNOWN;

	run->memory_limit = LIMIT_TEMPLATE_MEMORY;
	if (fetch->convert)
		value = fetch->convert(run, reply);
	else if (reply)
		value = shape_import(run, fetch->shape,
				     json_object_get(json_object_get(reply, "data"), "keys"));
	run->memory_limit = MIN(limit + run_memory(run) - before, LIMIT_TEMPLATE_MEMORY);
	return value;
}

static struct value ask(struct run *run, const struct fetch *fetch, const struct query *query)
{
	const struct template_input *input = run->input;
	json_t *reply = NULL;
	msec_t asked_at = clock_now();
	enum template_answer answer = input->lookup(input->context, query, &reply);
	struct value value;

	run->deadline += clock_now() - asked_at;
	if (answer == TEMPLATE_UNKNOWN)
		return VALUE_UNKNOWN;
	value = convert(run, fetch, answer == TEMPLATE_VALUE ? reply : NULL);
	if (answer != TEMPLATE_WITHDRAWN || value.kind != KIND_UNKNOWN)
		return value;
	run->output->used_withdrawn = true;
	return convert(run, fetch, reply);
}

struct value fetch_value(struct run *run, const struct fetch *fetch)
{
	AUTO_QUERY struct query query = { 0 };
	AUTO_BUF struct buf key = { 0 };
	const struct value *known;
	struct value value;

	make_query(run, fetch, &query);
	if (run->failed)
		return VALUE_UNKNOWN;
	if (run->fetched.kind != KIND_MAP)
		run->fetched = value_map(run, &type_map);
	buf_add(&key, &fetch->convert, sizeof(fetch->convert));
	buf_add_str(&key, digest_bytes(NULL, query.key, strlen(query.key)).hex);
	known = dict_get(run->fetched.dict, str_of_buf(&key));
	if (known)
		return *known;
	value = ask(run, fetch, &query);
	run->incomplete |= value.kind == KIND_UNKNOWN;
	dict_put(run, run->fetched.dict, value_copy_str(run, str_of_buf(&key)), value);
	return value;
}
