#include "fs/template/value.h"

#include "fs/template/number.h"
#include "fs/template/run.h"

#include <math.h>
#include <string.h>

/* What the tree and the allocator spend on an entry, beyond its key. */
#define ENTRY_OVERHEAD 80
#define LONG_STRING 256

const struct type type_nil = { .name = "<nil>", .kind = KIND_NIL },
		  type_absent = { .name = "<nil>", .kind = KIND_ABSENT },
		  type_bool = { .name = "bool", .kind = KIND_BOOL },
		  type_int = { .name = "int", .kind = KIND_INT },
		  type_int64 = { .name = "int64", .kind = KIND_INT },
		  type_byte = { .name = "uint8", .kind = KIND_UINT },
		  type_uint64 = { .name = "uint64", .kind = KIND_UINT },
		  type_float = { .name = "float64", .kind = KIND_FLOAT },
		  type_complex = { .name = "complex128", .kind = KIND_COMPLEX },
		  type_string = { .name = "string", .kind = KIND_STRING },
		  type_list = { .name = "[]interface {}", .kind = KIND_LIST },
		  type_strings = { .name = "[]string", .kind = KIND_LIST },
		  type_map = { .name = "map[string]interface {}", .kind = KIND_MAP },
		  type_string_map = { .name = "map[string]string", .kind = KIND_MAP },
		  type_loop = { .name = "<-chan int64", .kind = KIND_LOOP };

/* After such a list's last item comes another list's, an unknown one that is free, or a final nil.
 */
static const struct type type_growing_list = { .name = "[]interface {}", .kind = KIND_LIST };

struct value value_zero(const struct type *type)
{
	struct value value = { .type = type, .kind = type->kind, .items = NULL, .count = 0 };

	if (type->kind == KIND_STRING)
		value.str = str_of("");
	return value;
}

struct value value_nil(void)
{
	return value_zero(&type_nil);
}

struct value value_bool(bool boolean)
{
	return (struct value){ .type = &type_bool, .kind = KIND_BOOL, .boolean = boolean };
}

struct value value_int(const struct type *type, int64_t integer)
{
	return (struct value){ .type = type, .kind = KIND_INT, .integer = integer };
}

struct value value_uint(const struct type *type, uint64_t natural)
{
	return (struct value){ .type = type, .kind = KIND_UINT, .natural = natural };
}

struct value value_float(double real)
{
	return (struct value){
		.type = &type_float, .kind = KIND_FLOAT, .real = real, .digits = NULL
	};
}

struct value value_whole_float(struct run *run, double real)
{
	struct value value = value_float(real);
	AUTO_BUF struct buf digits = { 0 };

	if (fabs(real) <= 0x1p53 && real == trunc(real)) {
		number_format_float(&digits, real, 'f', -1);
		value.digits = pool_copy(&run->pool, digits.data, digits.len);
	}
	return value;
}

struct value value_str(struct str str)
{
	return (struct value){ .type = &type_string, .kind = KIND_STRING, .str = str };
}

struct value value_copy_str(struct run *run, struct str str)
{
	if (!run_afford(run, str.len))
		return VALUE_UNKNOWN;
	return value_str((struct str){ pool_copy(&run->pool, str.data, str.len), str.len });
}

/*
 * Nothing is freed during a run, so `$all = print $all .` in a loop would need quadratic memory.
 * Instead a string that starts with the last long one shares its bytes.
 */
struct value value_from_buf(struct run *run, const struct buf *buf)
{
	struct str text = str_of_buf(buf);
	struct growing *last = &run->growing;
	bool extends;

	if (!run_fits(run, text.len))
		return VALUE_UNKNOWN;
	if (text.len < LONG_STRING)
		return value_copy_str(run, text);
	extends = last->data && str_starts(text, (struct str){ last->data, last->len });
	if (!extends || text.len > last->capacity) {
		size_t capacity = extends ? 2 * text.len : text.len;

		if (!run_afford(run, capacity))
			return VALUE_UNKNOWN;
		*last = (struct growing){ pool_alloc(&run->pool, capacity), 0, capacity };
	}
	memcpy(last->data + last->len, text.data + last->len, text.len - last->len);
	last->len = text.len;
	return value_str((struct str){ last->data, last->len });
}

struct value value_list(struct run *run, const struct type *type, size_t count)
{
	struct value list = value_zero(type == &type_growing_list ? &type_list : type);

	if (!run_afford(run, count * sizeof(*list.items)))
		return VALUE_UNKNOWN;
	list.items = pool_alloc(&run->pool, count * sizeof(*list.items));
	list.count = count;
	return list;
}

struct value value_struct(struct run *run, const struct type *type, const struct value *fields)
{
	struct value record;
	size_t count = 0;

	while (type->fields[count])
		count++;
	record = value_list(run, type, count);
	for (size_t i = 0; i < value_len(&record); i++)
		record.items[i] = fields[i];
	return record;
}

struct value value_map(struct run *run, const struct type *type)
{
	struct value map = value_zero(type);

	map.dict = pool_alloc(&run->pool, sizeof(*map.dict));
	map.dict->next_in_run = run->dicts;
	run->dicts = map.dict;
	return map;
}

void value_append(struct run *run, struct value *list, struct value item)
{
	size_t count = value_len(list);

	if (run->failed)
		return;
	if (list->type != &type_growing_list || list->items[count].kind != KIND_UNKNOWN) {
		struct value roomy = value_list(run, &type_list, 2 * count + 2);

		if (roomy.kind == KIND_UNKNOWN)
			return;
		for (size_t i = 0; i < count; i++)
			roomy.items[i] = list->items[i];
		roomy.items[roomy.count - 1] = value_nil();
		roomy.type = &type_growing_list;
		*list = roomy;
	}
	list->items[count] = item;
	list->count = count + 1;
}

struct value value_made_from(struct value made, const struct value *from, size_t count)
{
	made.public = true;
	made.written = WRITTEN_ALL;
	for (size_t i = 0; i < count; i++) {
		made.public &= from[i].public;
		made.written = from[i].written == WRITTEN_ALL ? made.written : 0;
	}
	return made;
}

bool value_is_nil(const struct value *value)
{
	return value->kind == KIND_NIL || value->kind == KIND_ABSENT;
}

bool value_is_nothing(const struct value *value)
{
	return value_is_nil(value) ||
	       ((value->kind == KIND_LIST || value->kind == KIND_STRUCT) && !value->items);
}

bool value_is_container(const struct value *value)
{
	return value->kind >= KIND_LIST;
}

size_t value_len(const struct value *value)
{
	switch (value->kind) {
	case KIND_STRING:
		return value->str.len;
	case KIND_LIST:
	case KIND_STRUCT:
		return value->items ? value->count : 0;
	case KIND_MAP:
		return value->dict->entries.count;
	default:
		return 0;
	}
}

bool value_truth(const struct value *value)
{
	switch (value->kind) {
	case KIND_BOOL:
		return value->boolean;
	case KIND_INT:
	case KIND_UINT:
		return value->natural != 0;
	case KIND_FLOAT:
		return value->real != 0;
	case KIND_COMPLEX:
		return value->real != 0 || value->imaginary != 0;
	case KIND_STRUCT:
		return value->items;
	case KIND_LOOP:
		return true;
	default:
		return value_len(value) > 0;
	}
}

const char *value_noun(const struct value *value)
{
	static const char *const nouns[] = {
		[KIND_UNKNOWN] = "an unknown value",
		[KIND_ABSENT] = "an absent field",
		[KIND_NIL] = "nil",
		[KIND_BOOL] = "a boolean",
		[KIND_INT] = "an integer",
		[KIND_UINT] = "an integer",
		[KIND_FLOAT] = "a floating-point number",
		[KIND_COMPLEX] = "a complex number",
		[KIND_STRING] = "a string",
		[KIND_LIST] = "a list",
		[KIND_MAP] = "a map",
		[KIND_STRUCT] = "a record",
		[KIND_LOOP] = "a loop",
	};

	return value->type == &type_number ? "a number" : nouns[value->kind];
}

bool value_to_number(const struct value *value, struct value *number)
{
	int64_t integer;
	uint64_t natural;
	double real;

	if (value->type != &type_number) {
		*number = *value;
		return value->kind == KIND_INT || value->kind == KIND_UINT ||
		       value->kind == KIND_FLOAT;
	}
	if (number_parse_int(value->str, 10, &integer))
		*number = value_int(&type_int64, integer);
	else if (number_parse_uint(value->str, 10, &natural))
		*number = value_uint(&type_uint64, natural);
	else if (number_parse_float(value->str, &real))
		*number = value_float(real);
	else
		return false;
	return true;
}

long double value_real(const struct value *number)
{
	if (number->kind == KIND_FLOAT)
		return number->digits ? strtold(number->digits, NULL) : number->real;
	return number->kind == KIND_INT ? (long double)number->integer
					: (long double)number->natural;
}

bool value_to_int(const struct value *value, int64_t *integer)
{
	struct value number;
	long double real;

	if (!value_to_number(value, &number))
		return false;
	real = value_real(&number);
	if (!(real >= -0x1p63L && real < 0x1p63L) || real != truncl(real))
		return false;
	*integer = (int64_t)real;
	return true;
}

struct value *dict_get(const struct dict *dict, struct str key)
{
	struct dict_entry *entry = map_get(&dict->entries, key.data, key.len);

	return entry ? &entry->value : NULL;
}

void dict_put(struct run *run, struct dict *dict, struct value key, struct value value)
{
	struct dict_entry *entry;

	if (key.kind != KIND_STRING)
		return;
	entry = map_get(&dict->entries, key.str.data, key.str.len);
	if (!entry) {
		if (!run_afford(run, ENTRY_OVERHEAD + key.str.len))
			return;
		run->other_memory += ENTRY_OVERHEAD + key.str.len;
		entry = pool_alloc(&run->pool, sizeof(*entry));
		entry->key = value_str(key.str);
		entry->key.type = key.type == &type_number ? &type_number : &type_string;
		entry->key.public = key.public;
		entry->key.written = key.written == WRITTEN_ALL ? WRITTEN_ALL : 0;
		dict->secret_keys |= !key.public;
		map_put(&dict->entries, key.str.data, key.str.len, entry);
	}
	entry->value = value;
}

void dict_put_all(struct run *run, struct dict *into, const struct dict *from)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(from);

	for (size_t i = 0; entries[i] && run_visit(run, 0); i++)
		dict_put(run, into, entries[i]->key, entries[i]->value);
}

struct dict_entry **dict_entries(const struct dict *dict)
{
	return (struct dict_entry **)map_values(&dict->entries);
}

struct value dict_lookup(const struct dict *dict, const struct value *key)
{
	const struct value *found = dict ? dict_get(dict, key->str) : NULL;
	struct value absent = value_zero(&type_absent);

	absent.key = key;
	absent.sought_in = dict;
	return found ? *found : absent;
}

struct value dict_lookup_copying(struct run *run, const struct dict *dict, const struct value *key)
{
	struct value found = dict_lookup(dict, key);

	if (found.kind == KIND_ABSENT && found.key == key)
		found.key = (const void *)pool_copy(&run->pool, key, sizeof(*key));
	return found;
}
