#include "fs/template/shape.h"

const struct shape shape_string = { .type = &type_string }, shape_bytes = { .type = &type_string },
		   shape_int = { .type = &type_int }, shape_uint64 = { .type = &type_uint64 },
		   shape_string_map = { .type = &type_string_map, .parts = PARTS(&shape_string) };

static struct value import_string(struct run *run, const struct shape *shape, const json_t *json)
{
	AUTO_BUF struct buf bytes = { 0 };
	struct value string;

	if (shape != &shape_bytes)
		buf_add(&bytes, json_is_string(json) ? json_string_value(json) : "",
			json_string_length(json));
	else if (json_is_string(json) && !json_to_bytes(json, &bytes))
		return run_fail(run, "a value is not in base64");
	string = value_copy_str(run, str_of_buf(&bytes));
	string.bare = shape == &shape_bytes;
	return string;
}

static struct value import_record(struct run *run, const struct shape *shape, const json_t *json)
{
	AUTO_FREE struct value *fields = NULL;
	size_t count = 0;

	for (size_t i = 0; shape->type->fields[i]; i++)
		*PUSH(fields, count) = shape_import(run, shape->parts[i],
						    json_object_get(json, shape->type->fields[i]));
	return value_struct(run, shape->type, fields);
}

static struct value import_list(struct run *run, const struct shape *shape, const json_t *json)
{
	struct value list = value_list(run, shape->type, json_array_size(json));

	for (size_t i = 0; i < value_len(&list); i++)
		list.items[i] = shape_import(run, shape->parts[0], json_array_get(json, i));
	if (shape->compare && !run->failed)
		qsort(list.items, list.count, sizeof(*list.items), shape->compare);
	return list;
}

static struct value import_map(struct run *run, const struct shape *shape, const json_t *json)
{
	struct value map = value_map(run, shape->type);
	const char *name;
	json_t *member;

	map.dict->of_strings = shape == &shape_string_map;
	json_object_foreach((json_t *)json, name, member)
		dict_put(run, map.dict, value_copy_str(run, str_of(name)),
			 shape_import(run, shape->parts[0], member));
	return map;
}

struct value shape_import(struct run *run, const struct shape *shape, const json_t *json)
{
	const char *digits = json ? json_digits(json) : NULL;

	if (!run_visit(run, 0))
		return VALUE_UNKNOWN;
	switch (shape->type->kind) {
	case KIND_INT:
		return value_int(shape->type, json_integer_value(json));
	case KIND_UINT:
		return value_uint(shape->type, digits ? strtoull(digits, NULL, 10)
						      : (uint64_t)json_integer_value(json));
	case KIND_STRUCT:
		return import_record(run, shape, json);
	case KIND_LIST:
		return import_list(run, shape, json);
	case KIND_MAP:
		return import_map(run, shape, json);
	default:
		return import_string(run, shape, json);
	}
}

int shape_compare_strings(const void *left, const void *right)
{
	return str_compare(((const struct value *)left)->str, ((const struct value *)right)->str);
}

const struct value *record_field(const struct value *record, const char *name)
{
	for (size_t i = 0; record->kind == KIND_STRUCT && i < value_len(record); i++)
		if (streq(record->type->fields[i], name))
			return &record->items[i];
	return NULL;
}

struct value list_filter(struct run *run, struct value list,
			 bool (*keeps)(const struct value *item, const void *context),
			 const void *context)
{
	struct value kept = list.kind == KIND_LIST ? value_list(run, list.type, list.count) : list;

	if (kept.kind != KIND_LIST)
		return VALUE_UNKNOWN;
	kept.count = 0;
	for (size_t i = 0; i < list.count; i++)
		if (keeps(&list.items[i], context))
			kept.items[kept.count++] = list.items[i];
	return kept;
}
