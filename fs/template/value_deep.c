/* Copying and comparing values to any depth. */
#include "fs/template/run.h"

struct value value_deep_copy(struct run *run, const struct value *value, unsigned depth)
{
	struct value copy = *value;

	if (!run_visit(run, depth))
		return VALUE_UNKNOWN;
	if (value->kind == KIND_MAP) {
		AUTO_FREE struct dict_entry **entries = dict_entries(value->dict);

		copy.dict = value_map(run, value->type).dict;
		copy.dict->of_strings = value->dict->of_strings;
		for (size_t i = 0; entries[i] && !run->failed; i++)
			dict_put(run, copy.dict, entries[i]->key,
				 value_deep_copy(run, &entries[i]->value, depth + 1));
	} else if ((value->kind == KIND_LIST || value->kind == KIND_STRUCT) && value->items) {
		copy = value_list(run, value->type, value->count);
		for (size_t i = 0; i < value_len(&copy); i++)
			copy.items[i] = value_deep_copy(run, &value->items[i], depth + 1);
	}
	return copy;
}

static bool members_equal(struct run *run, const struct value *a, const struct value *b,
			  unsigned depth)
{
	AUTO_FREE struct dict_entry **entries = a->kind == KIND_MAP ? dict_entries(a->dict) : NULL;
	bool same = run_work(run, entries ? 16 * value_len(a) : 0);

	for (size_t i = 0; same && i < value_len(a); i++) {
		const struct value *other =
			entries ? dict_get(b->dict, entries[i]->key.str) : &b->items[i];

		same = other && value_deep_equal(run, entries ? &entries[i]->value : &a->items[i],
						 other, depth + 1);
	}
	return same;
}

bool value_deep_equal(struct run *run, const struct value *a, const struct value *b, unsigned depth)
{
	if (!run_visit(run, depth) || value_len(a) != value_len(b) ||
	    value_is_nothing(a) != value_is_nothing(b))
		return false;
	/* A Nomad Variable's item is as good as a string. */
	if (a->kind == KIND_STRING && b->kind == KIND_STRING)
		return (a->type == &type_number) == (b->type == &type_number) &&
		       run_work(run, a->str.len) && str_compare(a->str, b->str) == 0;
	if (!streq(a->type->name, b->type->name))
		return false;
	switch (a->kind) {
	case KIND_BOOL:
		return a->boolean == b->boolean;
	case KIND_INT:
	case KIND_UINT:
		return a->natural == b->natural;
	case KIND_FLOAT:
		return a->real == b->real;
	case KIND_COMPLEX:
		return a->real == b->real && a->imaginary == b->imaginary;
	case KIND_LOOP:
		return a->loop == b->loop;
	default:
		return members_equal(run, a, b, depth);
	}
}
