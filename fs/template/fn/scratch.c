/* scratch: a map that lasts for one rendering. */
#include "fs/template/format.h"
#include "fs/template/functions.h"

static struct dict *pad(const struct arguments *args)
{
	return args->self->items[0].dict;
}

static struct value scratch_key(struct run *run UNUSED, const struct arguments *args)
{
	return value_bool(dict_get(pad(args), args->at[0].str));
}

static struct value scratch_get(struct run *run, const struct arguments *args)
{
	return dict_lookup_copying(run, pad(args), &args->at[0]);
}

/* `pair` is a key and a value. */
static struct value store(struct run *run, struct dict *dict, const struct value *pair,
			  bool overwrite)
{
	if (overwrite || !dict_get(dict, pair[0].str))
		dict_put(run, dict, format_as_string(run, pair[0]), pair[1]);
	return value_zero(&type_string);
}

static struct value scratch_set(struct run *run, const struct arguments *args)
{
	return store(run, pad(args), args->at, args->variant);
}

static struct value scratch_map_set(struct run *run, const struct arguments *args)
{
	const struct value *map;

	if (!dict_get(pad(args), args->at[0].str))
		dict_put(run, pad(args), args->at[0], value_map(run, &type_map));
	map = dict_get(pad(args), args->at[0].str);
	if (!map || map->type != &type_map)
		return run_fail(run, "that key holds something other than a map");
	return store(run, map->dict, &args->at[1], args->variant);
}

static struct value scratch_map_values(struct run *run, const struct arguments *args)
{
	const struct value *map = dict_get(pad(args), args->at[0].str);
	AUTO_FREE struct dict_entry **entries = NULL;
	struct value list;

	if (!map || map->type != &type_map)
		return value_zero(&type_list);
	entries = dict_entries(map->dict);
	list = value_list(run, &type_list, value_len(map));
	for (size_t i = 0; i < value_len(&list); i++)
		list.items[i] = entries[i]->value;
	return list;
}

static const struct type type_scratch = {
	.name = "*template.Scratch",
	.kind = KIND_STRUCT,
	.fields = (const char *const[]){ "values", NULL },
	.methods =
		(const struct function[]){
			{ "Key", "s", scratch_key, 0, 0 },
			{ "Get", "s", scratch_get, 0, FUNCTION_SELECTS },
			{ "Set", "sv", scratch_set, true, FUNCTION_MUTATES },
			{ "SetX", "sv", scratch_set, false, FUNCTION_MUTATES },
			{ "MapSet", "ssv", scratch_map_set, true, FUNCTION_MUTATES },
			{ "MapSetX", "ssv", scratch_map_set, false, FUNCTION_MUTATES },
			{ "MapValues", "s", scratch_map_values, 0, 0 },
			{ 0 },
		},
};

static struct value fn_scratch(struct run *run, const struct arguments *args UNUSED)
{
	if (run->scratch.kind == KIND_UNKNOWN) {
		struct value values = value_map(run, &type_map);

		run->scratch = value_struct(run, &type_scratch, &values);
	}
	return run->scratch;
}

const struct function functions_scratch[] = {
	{ "scratch", "", fn_scratch, 0, FUNCTION_MUTATES },
	{ 0 },
};
