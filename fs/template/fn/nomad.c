/* Nomad Variables. */
#include "fs/template/fetch.h"
#include "fs/template/fn/types.h"

#include <string.h>

/* What items know of their Variable. An item is a string whose bytes are this one's `text`. */
struct item {
	struct value key;
	const struct value *variable;
	char text[];
};

static const struct item *item_of(const struct value *value)
{
	return container_of(value->str.data, struct item, text);
}

static void describe_meta(struct buf *out, const struct value *meta)
{
	str_append(out, meta->items[1].str);
}

static struct value meta_string(struct run *run UNUSED, const struct arguments *args)
{
	return args->self->items[1];
}

#define META_FIELDS "Namespace", "Path", "CreateIndex", "ModifyIndex", "CreateTime", "ModifyTime"

static const struct type type_meta = {
	.name = "*dependency.NomadVarMeta",
	.kind = KIND_STRUCT,
	.fields = FIELDS(META_FIELDS),
	.methods = (const struct function[]){ { "String", "", meta_string, 0, 0 }, { 0 } },
	.describe = describe_meta,
};

static struct value variable_meta(struct run *run, const struct arguments *args)
{
	return value_struct(run, &type_meta, args->self->items);
}

static const struct type type_variable = {
	.name = "*dependency.NomadVariable",
	.kind = KIND_STRUCT,
	.fields = FIELDS(META_FIELDS, "Items"),
	.methods = (const struct function[]){ { "Metadata", "", variable_meta, 0, 0 }, { 0 } },
};

static const struct type type_tuple = { .name = "struct { K string; V string }",
					.kind = KIND_STRUCT,
					.fields = FIELDS("K", "V") };
static const struct type type_tuples = { .name = "[]struct { K string; V string }",
					 .kind = KIND_LIST };
static const struct type type_metas = { .name = "[]*dependency.NomadVarMeta", .kind = KIND_LIST };

enum part { PART_KEY, PART_VALUE, PART_TUPLE, PART_METADATA, PART_PARENT };

static struct value plain_string(struct value value)
{
	if (value.type == &type_nomad_item)
		value.type = &type_string;
	return value;
}

static struct value item_part(struct run *run, const struct arguments *args)
{
	const struct item *item = item_of(args->self);

	switch (args->variant) {
	case PART_KEY:
		return item->key;
	case PART_VALUE:
		return plain_string(*args->self);
	case PART_METADATA:
		return value_struct(run, &type_meta, item->variable->items);
	default:
		return *item->variable;
	}
}

const struct type type_nomad_item = {
	.name = "dependency.NomadVarItem",
	.kind = KIND_STRING,
	.methods =
		(const struct function[]){
			{ "Key", "", item_part, PART_KEY, FUNCTION_SELECTS },
			{ "Value", "", item_part, PART_VALUE, FUNCTION_SELECTS },
			{ "String", "", item_part, PART_VALUE, FUNCTION_SELECTS },
			{ "Metadata", "", item_part, PART_METADATA, 0 },
			{ "Parent", "", item_part, PART_PARENT, 0 },
			{ 0 },
		},
};

static struct value items_list(struct run *run, const struct arguments *args)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(args->self->dict);
	struct value list =
		value_list(run, args->variant == PART_TUPLE ? &type_tuples : &type_strings,
			   value_len(args->self));

	for (size_t i = 0; i < value_len(&list); i++) {
		struct value pair[] = { entries[i]->key, plain_string(entries[i]->value) };

		list.items[i] = args->variant == PART_TUPLE ? value_struct(run, &type_tuple, pair)
							    : pair[args->variant == PART_VALUE];
	}
	return list;
}

static struct value items_map(struct run *run, const struct arguments *args)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(args->self->dict);
	struct value map = value_map(run, &type_map);

	for (size_t i = 0; entries[i]; i++)
		dict_put(run, map.dict, entries[i]->key, plain_string(entries[i]->value));
	return map;
}

static struct value items_part(struct run *run, const struct arguments *args)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(args->self->dict);

	run_work(run, 16 * value_len(args->self));
	for (size_t i = 0; entries[i]; i++)
		if (entries[i]->value.type == &type_nomad_item)
			return item_part(run, &(struct arguments){ .self = &entries[i]->value,
								   .variant = args->variant });
	return value_zero(args->variant == PART_PARENT ? &type_variable : &type_meta);
}

static const struct type type_items = {
	.name = "dependency.NomadVarItems",
	.kind = KIND_MAP,
	.methods =
		(const struct function[]){
			{ "Keys", "", items_list, PART_KEY, 0 },
			{ "Values", "", items_list, PART_VALUE, 0 },
			{ "Tuples", "", items_list, PART_TUPLE, 0 },
			{ "ItemsMap", "", items_map, 0, 0 },
			{ "Metadata", "", items_part, PART_METADATA, 0 },
			{ "Parent", "", items_part, PART_PARENT, 0 },
			{ 0 },
		},
};

/* `type` says whether it has `items`. */
static struct value convert_meta(struct run *run, const struct type *type, const json_t *json,
				 struct value items)
{
	return value_struct(
		run, type,
		(struct value[]){
			value_member_str(run, json, "Namespace"),
			value_member_str(run, json, "Path"),
			value_uint(&type_uint64, (uint64_t)json_get_int(json, "CreateIndex", 0)),
			value_uint(&type_uint64, (uint64_t)json_get_int(json, "ModifyIndex", 0)),
			value_int(&type_nomad_time, json_get_int(json, "CreateTime", 0)),
			value_int(&type_nomad_time, json_get_int(json, "ModifyTime", 0)),
			items,
		});
}

static void make_item(struct run *run, struct dict_entry *entry, const struct value *variable)
{
	struct value *value = &entry->value;
	struct item *item;

	if (value->kind != KIND_STRING || !run_afford(run, sizeof(*item) + value->str.len))
		return;
	item = pool_alloc(&run->pool, sizeof(*item) + value->str.len);
	item->key = entry->key;
	item->variable = variable;
	value->str.data = memcpy(item->text, value->str.data, value->str.len);
	value->type = &type_nomad_item;
}

static struct value convert_items(struct run *run, const json_t *reply)
{
	struct value items = reply ? fetch_fields(run, reply) : VALUE_UNKNOWN, *variable;
	AUTO_FREE struct dict_entry **entries = NULL;

	if (items.kind != KIND_MAP)
		return items;
	items.type = &type_items;
	items.dict->of_strings = true;
	variable = pool_alloc(&run->pool, sizeof(*variable));
	*variable = convert_meta(run, &type_variable, json_object_get(reply, "variable"), items);
	entries = dict_entries(items.dict);
	for (size_t i = 0; entries[i]; i++)
		make_item(run, entries[i], variable);
	return items;
}

static struct value convert_exists(struct run *run UNUSED, const json_t *reply)
{
	return value_bool(reply);
}

static struct value convert_list(struct run *run, const json_t *reply)
{
	const json_t *keys = json_object_get(json_object_get(reply, "data"), "keys");
	struct value list = value_list(run, &type_metas, json_array_size(keys));

	for (size_t i = 0; i < value_len(&list); i++)
		list.items[i] = convert_meta(run, &type_meta, json_array_get(keys, i), value_nil());
	return list;
}

/* The safe form waits while the list is empty. */
static struct value convert_list_safe(struct run *run, const json_t *reply)
{
	struct value list = convert_list(run, reply);

	return value_len(&list) ? list : VALUE_UNKNOWN;
}

static struct value fn_variable(struct run *run, const struct arguments *args)
{
	if (args->at[0].str.len == 0)
		return args->variant ? value_bool(false) : value_map(run, &type_items);
	return fetch_value(
		run, &(struct fetch){ .provider = PROVIDER_NOMAD,
				      .kind = QUERY_READ,
				      .path = &args->at[0],
				      .convert = args->variant ? convert_exists : convert_items });
}

static struct value fn_list(struct run *run, const struct arguments *args)
{
	struct value everything = value_zero(&type_string);

	return fetch_value(run, &(struct fetch){ .provider = PROVIDER_NOMAD,
						 .kind = QUERY_LIST,
						 .path = args->count ? &args->at[0] : &everything,
						 .convert = args->variant ? convert_list_safe
									  : convert_list });
}

const struct function functions_nomad[] = {
	{ "nomadVar", "s", fn_variable, false, FUNCTION_SOURCE },
	{ "nomadVarExists", "s", fn_variable, true, FUNCTION_SOURCE },
	{ "nomadVarList", "s?", fn_list, false, FUNCTION_SOURCE },
	{ "nomadVarListSafe", "s?", fn_list, true, FUNCTION_SOURCE },
	{ 0 },
};
