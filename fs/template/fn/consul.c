/* Consul's keys. */
#include "fs/template/fetch.h"
#include "fs/template/fn/types.h"
#include "fs/template/regex.h"

#include <string.h>

enum { PAIR_PATH, PAIR_KEY, PAIR_VALUE };
enum { KEY_NEEDED, KEY_EXISTS, KEY_OR_DEFAULT };
enum { LIST_DEEP = 1, LIST_SAFE = 2 };

static const struct type type_pair = {
	.name = "*dependency.KeyPair",
	.kind = KIND_STRUCT,
	.fields = FIELDS("Path", "Key", "Value", "CreateIndex", "ModifyIndex", "LockIndex", "Flags",
			 "Session"),
};
static const struct type type_pairs = { .name = "[]*dependency.KeyPair", .kind = KIND_LIST };
static const struct shape shape_pair = {
	.type = &type_pair,
	.parts = PARTS(&shape_string, &shape_string, &shape_bytes, &shape_uint64, &shape_uint64,
		       &shape_uint64, &shape_uint64, &shape_string),
};
static const struct shape shape_pairs = { .type = &type_pairs, .parts = PARTS(&shape_pair) };

static struct value convert_key(struct run *run, const json_t *reply)
{
	struct value fields = reply ? fetch_fields(run, reply) : VALUE_UNKNOWN;
	const struct value *value =
		fields.kind == KIND_MAP ? dict_get(fields.dict, str_of("value")) : NULL;

	return value ? *value : VALUE_UNKNOWN;
}

static struct value convert_key_or_nil(struct run *run, const json_t *reply)
{
	return reply ? convert_key(run, reply) : value_nil();
}

/* Without `convert`, it asks for the list of pairs. */
static struct value ask(struct run *run, const struct value *path,
			struct value (*convert)(struct run *, const json_t *))
{
	if (!regex_matches(run, str_of("\\A[^@?]+" CONSUL_OPTIONS AT_PLACE "\\z"), path->str))
		return run_fail(run,
				"the argument is not of the form PATH[?ns=NAMESPACE][@DATACENTER]");
	return fetch_value(run, &(struct fetch){ .provider = PROVIDER_CONSUL,
						 .kind = convert ? QUERY_READ : QUERY_LIST,
						 .path = path,
						 .convert = convert,
						 .shape = &shape_pairs });
}

static struct value wait_for_more(struct run *run)
{
	run->incomplete = true;
	return VALUE_UNKNOWN;
}

static bool names_folder(struct str path)
{
	struct str rest;

	str_cut(path, str_of("@"), &path, &rest);
	str_cut(path, str_of("?"), &path, &rest);
	return str_ends(path, str_of("/"));
}

/* A read of "a/" would give the keys beneath it, so that key itself is taken from their list. */
static struct value folder_key(struct run *run, const struct value *path, bool needed)
{
	struct value pairs = ask(run, path, NULL);

	if (pairs.kind != KIND_LIST)
		return pairs;
	if (pairs.count && !pairs.items[0].items[PAIR_KEY].str.len)
		return pairs.items[0].items[PAIR_VALUE];
	return needed ? wait_for_more(run) : value_nil();
}

static struct value fn_key(struct run *run, const struct arguments *args)
{
	const struct value *path = &args->at[0];
	bool needed = args->variant == KEY_NEEDED;
	struct value value;

	if (!path->str.len)
		value = needed ? *path : value_nil();
	else if (names_folder(path->str))
		value = folder_key(run, path, needed);
	else
		value = ask(run, path, needed ? convert_key : convert_key_or_nil);
	if (needed || value.kind == KIND_UNKNOWN)
		return value;
	if (args->variant == KEY_EXISTS)
		return value_bool(!value_is_nil(&value));
	return value_truth(&value) ? value : args->at[1];
}

/* A folder's own key is never listed. */
static bool is_listed(const struct value *pair, const void *deep)
{
	struct str key = pair->items[PAIR_KEY].str;

	return key.len && (*(const bool *)deep ? !str_ends(key, str_of("/"))
					       : !memchr(key.data, '/', key.len));
}

static struct value fn_list(struct run *run, const struct arguments *args)
{
	bool deep = args->variant & LIST_DEEP;
	struct value pairs;

	if (!args->at[0].str.len)
		return value_list(run, &type_pairs, 0);
	pairs = list_filter(run, ask(run, &args->at[0], NULL), is_listed, &deep);
	return args->variant & LIST_SAFE && !value_len(&pairs) ? wait_for_more(run) : pairs;
}

static bool are_pairs(struct run *run, const struct value *list)
{
	if (list->count && list->type != &type_pairs)
		run_fail(run, "the argument is not a list from ls or tree");
	return !run->failed;
}

static struct value fn_by_key(struct run *run, const struct arguments *args)
{
	struct value folders = value_map(run, &type_map);

	for (size_t i = 0; i < args->at[0].count && are_pairs(run, &args->at[0]); i++) {
		struct value pair = value_struct(run, &type_pair, args->at[0].items[i].items), top,
			     *key;

		if (run->failed)
			break;
		key = &pair.items[PAIR_KEY];
		top = *key;
		if (!str_cut(key->str, str_of("/"), &top.str, &key->str) || !key->str.len)
			continue;
		if (!dict_get(folders.dict, top.str))
			dict_put(run, folders.dict, top, value_map(run, &type_map));
		if (!run->failed)
			dict_put(run, dict_get(folders.dict, top.str)->dict, *key, pair);
	}
	return folders;
}

static struct value fn_explode(struct run *run, const struct arguments *args)
{
	struct value flat = value_map(run, &type_map);

	for (size_t i = 0; i < args->at[0].count && are_pairs(run, &args->at[0]); i++) {
		const struct value *fields = args->at[0].items[i].items;

		dict_put(run, flat.dict, fields[PAIR_KEY], fields[PAIR_VALUE]);
	}
	return fn_explode_map(run, &(struct arguments){ .at = &flat, .count = 1 });
}

const struct function functions_consul[] = {
	{ "key", "s", fn_key, KEY_NEEDED, FUNCTION_SOURCE | FUNCTION_SELECTS },
	{ "keyExists", "s", fn_key, KEY_EXISTS, FUNCTION_SOURCE },
	{ "keyOrDefault", "ss", fn_key, KEY_OR_DEFAULT, FUNCTION_SOURCE | FUNCTION_SELECTS },
	{ "ls", "s", fn_list, 0, FUNCTION_SOURCE },
	{ "safeLs", "s", fn_list, LIST_SAFE, FUNCTION_SOURCE },
	{ "tree", "s", fn_list, LIST_DEEP, FUNCTION_SOURCE },
	{ "safeTree", "s", fn_list, LIST_DEEP | LIST_SAFE, FUNCTION_SOURCE },
	{ "byKey", "l", fn_by_key, 0, 0 },
	{ "explode", "l", fn_explode, 0, FUNCTION_MUTATES },
	{ 0 },
};
