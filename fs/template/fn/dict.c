/* Sprig's maps. */
#include "fs/template/format.h"
#include "fs/template/functions.h"

static struct value fn_dict(struct run *run, const struct arguments *args)
{
	struct value map = value_map(run, &type_map);

	for (size_t i = 0; i < args->count; i += 2)
		dict_put(run, map.dict, format_as_string(run, args->at[i]),
			 i + 1 < args->count ? args->at[i + 1] : value_zero(&type_string));
	return map;
}

static struct value fn_get(struct run *run UNUSED, const struct arguments *args)
{
	const struct value *found = dict_get(args->at[0].dict, args->at[1].str);

	return found ? *found : value_zero(&type_string);
}

/* The keys, a default, and the map. */
static struct value fn_dig(struct run *run, const struct arguments *args)
{
	struct value value = args->at[args->count - 1];

	for (size_t i = 0; i < args->count - 2; i++) {
		const struct value *found;

		if (args->at[i].kind != KIND_STRING || value.kind != KIND_MAP)
			return run_fail(run, "cannot look up %s in %s", value_noun(&args->at[i]),
					value_noun(&value));
		found = dict_get(value.dict, args->at[i].str);
		if (!found)
			return args->at[args->count - 2];
		value = *found;
	}
	return value;
}

static struct value fn_set(struct run *run, const struct arguments *args)
{
	if (run_is_set(run, &args->at[2]))
		dict_put(run, args->at[0].dict, format_as_string(run, args->at[1]), args->at[2]);
	return args->at[0];
}

static void remove_keys(struct dict *dict, const struct arguments *args)
{
	for (size_t i = 1; i < args->count; i++)
		map_remove(&dict->entries, args->at[i].str.data, args->at[i].str.len);
}

static struct value fn_unset(struct run *run UNUSED, const struct arguments *args)
{
	remove_keys(args->at[0].dict, args);
	return args->at[0];
}

static struct value fn_omit(struct run *run, const struct arguments *args)
{
	struct value map = value_map(run, &type_map);

	dict_put_all(run, map.dict, args->at[0].dict);
	remove_keys(map.dict, args);
	return map;
}

static struct value fn_pick(struct run *run, const struct arguments *args)
{
	struct value map = value_map(run, &type_map);

	for (size_t i = 1; i < args->count; i++) {
		const struct value *found = dict_get(args->at[0].dict, args->at[i].str);

		if (found)
			dict_put(run, map.dict, format_as_string(run, args->at[i]), *found);
	}
	return map;
}

static struct value fn_pluck(struct run *run, const struct arguments *args)
{
	struct value list = value_list(run, &type_list, 0);

	for (size_t i = 1; i < args->count; i++) {
		const struct value *found = dict_get(args->at[i].dict, args->at[0].str);

		if (found)
			value_append(run, &list, *found);
	}
	return list;
}

/* In key order, where Go's is random. */
static struct value fn_entries(struct run *run, const struct arguments *args)
{
	struct value list = value_list(run, &type_list, 0);

	for (size_t i = 0; i < args->count && !run->failed; i++) {
		AUTO_FREE struct dict_entry **entries = dict_entries(args->at[i].dict);

		for (struct dict_entry **at = entries; *at; at++)
			value_append(run, &list, args->variant ? (*at)->key : (*at)->value);
	}
	list.type = args->variant ? &type_strings : &type_list;
	return list;
}

static struct value fn_deep_copy(struct run *run, const struct arguments *args)
{
	return value_deep_copy(run, &args->at[0], 0);
}

const struct function functions_dict[] = {
	{ "sprig_dict", "v*", fn_dict, 0, 0 },
	{ "sprig_get", "ms", fn_get, 0, FUNCTION_SELECTS },
	{ "sprig_dig", "vvvv*", fn_dig, 0, FUNCTION_SELECTS },
	{ "sprig_set", "msv", fn_set, 0, FUNCTION_MUTATES },
	{ "sprig_unset", "ms", fn_unset, 0, FUNCTION_MUTATES },
	{ "sprig_omit", "ms*", fn_omit, 0, 0 },
	{ "sprig_pick", "ms*", fn_pick, 0, 0 },
	{ "sprig_pluck", "sm*", fn_pluck, 0, 0 },
	{ "sprig_keys", "m*", fn_entries, true, 0 },
	{ "sprig_values", "m", fn_entries, false, 0 },
	{ "sprig_deepCopy", "v", fn_deep_copy, 0, FUNCTION_SELECTS },
	{ 0 },
};
