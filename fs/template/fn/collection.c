/* Lists, maps and loops. */
#include "fs/template/fn/types.h"
#include "fs/template/functions.h"
#include "fs/template/number.h"

static struct value fn_len(struct run *run, const struct arguments *args)
{
	const struct value *value = &args->at[0];

	if (value->kind < KIND_STRING || value->kind == KIND_STRUCT)
		return run_fail(run, "%s has no length", value_noun(value));
	return value_int(&type_int, (int64_t)value_len(value));
}

/* An index from 0 to `most`. The message gives neither, since both may come from a secret. */
static bool to_index(struct run *run, const struct value *value, int64_t most, size_t *index)
{
	int64_t integer = 0;

	if (!value_to_int(value, &integer))
		run_fail(run, "an index must be an integer, not %s", value_noun(value));
	else if (integer < 0 || integer > most)
		run_fail(run, "an index is out of range");
	*index = (size_t)integer;
	return !run->failed;
}

static struct value index_once(struct run *run, const struct value *from, const struct value *key)
{
	size_t index;

	if (from->kind == KIND_MAP && key->kind == KIND_STRING)
		return dict_lookup_copying(run, from->dict, key);
	if (from->kind == KIND_MAP)
		return run_fail(run, "a map's key must be a string, not %s", value_noun(key));
	if (from->kind == KIND_ABSENT)
		return run->template->options.error_on_missing_key ? *from
								   : run_fail_absent(run, from);
	if (from->kind != KIND_LIST && from->kind != KIND_STRING)
		return run_fail(run, "cannot index %s", value_noun(from));
	if (!to_index(run, key, (int64_t)value_len(from) - 1, &index))
		return VALUE_UNKNOWN;
	if (from->kind == KIND_LIST)
		return from->items[index];
	return value_uint(&type_byte, (unsigned char)from->str.data[index]);
}

static struct value fn_index(struct run *run, const struct arguments *args)
{
	struct value value = args->at[0];

	if (value.kind == KIND_NIL)
		return run_fail(run, "cannot index nil");
	for (size_t i = 1; i < args->count && !run->failed; i++)
		value = index_once(run, &value, &args->at[i]);
	return value;
}

static struct value fn_slice(struct run *run, const struct arguments *args)
{
	struct value value = args->at[0];
	size_t len = value_len(&value), bounds[3] = { 0, len, len };

	if (value.kind != KIND_LIST && value.kind != KIND_STRING)
		return run_fail(run, "cannot slice %s", value_noun(&value));
	if (args->variant && len == 0)
		return value_nil();
	if (args->count > (value.kind == KIND_LIST ? 4U : 3U))
		return run_fail(run, "too many indexes");
	for (size_t i = 1; i < args->count; i++)
		if (!to_index(run, &args->at[i], (int64_t)len, &bounds[i - 1]))
			return VALUE_UNKNOWN;
	if (bounds[0] > bounds[1] || bounds[1] > bounds[2])
		return run_fail(run, "the indexes are out of order");
	if (value.kind == KIND_STRING) {
		value.str = str_slice(value.str, bounds[0], bounds[1]);
		value.type = value.type == &type_number ? &type_number : &type_string;
	} else if (value.items) {
		value.items += bounds[0];
		value.count = bounds[1] - bounds[0];
	}
	return value;
}

/* Upstream matches only within one of Go's kinds, and never booleans. */
static bool is_same(const struct value *a, const struct value *b)
{
	if (a->kind != b->kind)
		return false;
	if (a->kind == KIND_STRING)
		return (a->type == &type_number) == (b->type == &type_number) &&
		       str_compare(a->str, b->str) == 0;
	if (a->kind == KIND_INT)
		return a->integer == b->integer;
	return a->kind == KIND_FLOAT && a->real == b->real;
}

static bool has_part(struct run *run, const struct value *whole, const struct value *part)
{
	struct str before, after;

	if (whole->kind == KIND_STRING)
		return part->kind == KIND_STRING && run_work(run, whole->str.len) &&
		       (whole->type == &type_number) == (part->type == &type_number) &&
		       str_cut(whole->str, part->str, &before, &after);
	for (size_t i = 0; whole->kind == KIND_LIST && i < value_len(whole); i++)
		if (!run_work(run, 8 + value_len(part)) || is_same(&whole->items[i], part))
			return true;
	return false;
}

static struct value fn_in(struct run *run, const struct arguments *args)
{
	return value_bool(has_part(run, &args->at[args->variant], &args->at[!args->variant]));
}

/* Each asks whether some item is there, or lacking, and may negate the answer. */
enum { SOME_HELD = 1, NEGATED = 2 };

static struct value fn_contains_some(struct run *run, const struct arguments *args)
{
	bool wanted = args->variant & SOME_HELD, negated = args->variant & NEGATED;

	for (size_t i = 0; i < value_len(&args->at[0]) && !run->failed; i++)
		if (has_part(run, &args->at[1], &args->at[0].items[i]) == wanted)
			return value_bool(!negated);
	return value_bool(negated);
}

static struct value fn_has_key(struct run *run UNUSED, const struct arguments *args)
{
	return value_bool(dict_get(args->at[0].dict, args->at[1].str));
}

static struct value fn_loop(struct run *run, const struct arguments *args)
{
	struct value loop = value_zero(&type_loop);
	int64_t bounds[2] = { 0, 0 };

	for (size_t i = 0; i < args->count; i++) {
		const struct value *bound = &args->at[i];
		int64_t *number = &bounds[args->count == 1 ? 1 : i];

		if (bound->kind == KIND_STRING
			    ? bound->str.len && !number_parse_int(bound->str, 10, number)
			    : !value_to_int(bound, number))
			return run_fail(run, "argument %zu is not an integer", i + 1);
	}
	loop.loop = pool_alloc(&run->pool, sizeof(*loop.loop));
	*loop.loop = (struct range){ bounds[0], bounds[1] };
	return loop;
}

static void explode_entry(struct run *run, struct dict *into, const struct dict_entry *entry)
{
	struct value key = entry->key;
	struct str rest = key.str;

	for (unsigned depth = 0; str_cut(rest, str_of("/"), &key.str, &rest); depth++) {
		const struct value *inner;

		if (!dict_get(into, key.str))
			dict_put(run, into, key, value_map(run, &type_map));
		if (!run_visit(run, depth))
			return;
		inner = dict_get(into, key.str);
		if (inner->kind != KIND_MAP) {
			run_fail(run, "a key both has a value and is a prefix of another");
			return;
		}
		into = inner->dict;
	}
	if (key.str.len)
		dict_put(run, into, key, entry->value);
}

struct value fn_explode_map(struct run *run, const struct arguments *args)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(args->at[0].dict);
	struct value map = value_map(run, &type_map);

	for (size_t i = 0; entries[i] && !run->failed; i++)
		explode_entry(run, map.dict, entries[i]);
	return map;
}

/* Without `override`, only what is absent or empty in `into` is filled in. */
static void merge(struct run *run, struct dict *into, const struct dict *from, bool override,
		  unsigned depth)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(from);

	for (size_t i = 0; entries[i] && run_visit(run, depth); i++) {
		const struct value *old = dict_get(into, entries[i]->key.str);
		const struct value *new = &entries[i]->value;
		bool both_maps = old && old->kind == KIND_MAP && new->kind == KIND_MAP;

		if (both_maps)
			merge(run, old->dict, new->dict, override, depth + 1);
		if (override ? !both_maps : !value_is_nil(new) && (!old || !value_truth(old)))
			dict_put(run, into, entries[i]->key, *new);
	}
}

static struct value fn_merge_map(struct run *run, const struct arguments *args)
{
	for (size_t i = 1; i < args->count; i++)
		merge(run, args->at[0].dict, args->at[i].dict, args->variant, 0);
	return args->at[0];
}

const struct function functions_collection[] = {
	{ "len", "v", fn_len, 0, 0 },
	{ "index", "tv*", fn_index, 0, FUNCTION_SELECTS },
	{ "slice", "vv*", fn_slice, false, 0 },
	{ "sprig_slice", "lv*", fn_slice, true, 0 },
	{ "in", "tt", fn_in, 0, 0 },
	{ "contains", "tt", fn_in, 1, 0 },
	{ "containsAll", "lt", fn_contains_some, NEGATED, 0 },
	{ "containsNotAll", "lt", fn_contains_some, 0, 0 },
	{ "containsAny", "lt", fn_contains_some, SOME_HELD, 0 },
	{ "containsNone", "lt", fn_contains_some, SOME_HELD | NEGATED, 0 },
	{ "sprig_hasKey", "ms", fn_has_key, 0, 0 },
	{ "loop", "vv?", fn_loop, 0, 0 },
	{ "explodeMap", "m", fn_explode_map, 0, FUNCTION_MUTATES },
	{ "mergeMap", "mm", fn_merge_map, false, FUNCTION_MUTATES },
	{ "mergeMapWithOverride", "mm", fn_merge_map, true, FUNCTION_MUTATES },
	{ "sprig_merge", "mm*", fn_merge_map, false, FUNCTION_MUTATES },
	{ "sprig_mergeOverwrite", "mm*", fn_merge_map, true, FUNCTION_MUTATES },
	{ 0 },
};
