/* Sprig's lists. None changes its argument. */
#include "fs/template/format.h"
#include "fs/template/functions.h"

#include <math.h>

static const struct type type_ints = { .name = "[]int", .kind = KIND_LIST };

static void append_all(struct run *run, struct value *list, const struct value *items, size_t count)
{
	for (size_t i = 0; i < count && !run->failed; i++)
		value_append(run, list, items[i]);
}

static struct value fn_list(struct run *run, const struct arguments *args)
{
	struct value list = value_list(run, &type_list, args->count);

	for (size_t i = 0; i < value_len(&list); i++)
		list.items[i] = args->at[i];
	return list;
}

static struct value fn_append(struct run *run, const struct arguments *args)
{
	struct value list = args->at[0];

	value_append(run, &list, args->at[1]);
	return list;
}

static struct value fn_prepend(struct run *run, const struct arguments *args)
{
	struct value list = value_list(run, &type_list, 1 + value_len(&args->at[0]));

	for (size_t i = 0; i < value_len(&list); i++)
		list.items[i] = i ? args->at[0].items[i - 1] : args->at[1];
	return list;
}

static struct value fn_concat(struct run *run, const struct arguments *args)
{
	struct value list = value_zero(&type_list);

	for (size_t i = 0; i < args->count; i++)
		append_all(run, &list, args->at[i].items, value_len(&args->at[i]));
	return list;
}

enum end { FRONT, BACK };

static struct value fn_end(struct run *run UNUSED, const struct arguments *args)
{
	const struct value *list = &args->at[0];

	if (value_len(list) == 0)
		return value_nil();
	return list->items[args->variant == BACK ? list->count - 1 : 0];
}

static struct value fn_without_end(struct run *run UNUSED, const struct arguments *args)
{
	struct value list = value_zero(&type_list);

	if (value_len(&args->at[0])) {
		list.items = args->at[0].items + (args->variant == FRONT);
		list.count = args->at[0].count - 1;
	}
	return list;
}

static struct value fn_reverse(struct run *run, const struct arguments *args)
{
	struct value list = value_list(run, &type_list, value_len(&args->at[0]));

	for (size_t i = 0; i < value_len(&list); i++)
		list.items[i] = args->at[0].items[list.count - 1 - i];
	return list;
}

static bool is_among(struct run *run, const struct value *value, const struct value *items,
		     size_t count)
{
	for (size_t i = 0; i < count && !run->failed; i++)
		if (value_deep_equal(run, value, &items[i], 0))
			return true;
	return false;
}

static struct value fn_has(struct run *run, const struct arguments *args)
{
	return value_bool(is_among(run, &args->at[0], args->at[1].items, value_len(&args->at[1])));
}

enum { DROP_EMPTY, DROP_REPEATED, DROP_GIVEN };

static struct value fn_filter(struct run *run, const struct arguments *args)
{
	struct value kept = value_list(run, &type_list, 0);

	for (size_t i = 0; i < value_len(&args->at[0]) && !run->failed; i++) {
		const struct value *item = &args->at[0].items[i];

		if (args->variant == DROP_EMPTY ? value_truth(item)
		    : args->variant == DROP_REPEATED
			    ? !is_among(run, item, kept.items, kept.count)
			    : !is_among(run, item, &args->at[1], args->count - 1))
			value_append(run, &kept, *item);
	}
	return kept;
}

static int compare_strings(const void *left, const void *right, void *run)
{
	const struct value *a = left, *b = right;

	return run_work(run, 1 + a->str.len) ? str_compare(a->str, b->str) : 0;
}

static struct value fn_to_strings(struct run *run, const struct arguments *args)
{
	struct value list = format_as_strings(run, &args->at[0]);

	if (args->variant && value_len(&list))
		qsort_r(list.items, list.count, sizeof(*list.items), compare_strings, run);
	return list;
}

static struct value fn_until(struct run *run, const struct arguments *args)
{
	bool stepped = args->count > 1;
	int64_t start = stepped ? args->at[0].integer : 0, stop = args->at[stepped].integer;
	int64_t step = stepped ? args->at[2].integer : stop < 0 ? -1 : 1;
	long double turns = step ? ceill(((long double)stop - start) / step) : 0;
	struct value list = value_list(run, &type_ints, (size_t)fmaxl(0, fminl(turns, UINT32_MAX)));

	for (size_t i = 0; i < value_len(&list); i++)
		list.items[i] = value_made_from(
			value_int(&type_int, (int64_t)((uint64_t)start + i * (uint64_t)step)),
			args->at, args->count);
	return list;
}

const struct function functions_list[] = {
	{ "sprig_list", "v*", fn_list, 0, 0 },
	{ "sprig_append", "lv", fn_append, 0, 0 },
	{ "sprig_prepend", "lv", fn_prepend, 0, 0 },
	{ "sprig_concat", "l*", fn_concat, 0, 0 },
	{ "sprig_first", "l", fn_end, FRONT, FUNCTION_SELECTS },
	{ "sprig_last", "l", fn_end, BACK, FUNCTION_SELECTS },
	{ "sprig_rest", "l", fn_without_end, FRONT, 0 },
	{ "sprig_initial", "l", fn_without_end, BACK, 0 },
	{ "sprig_reverse", "l", fn_reverse, 0, 0 },
	{ "sprig_has", "tl", fn_has, 0, 0 },
	{ "sprig_compact", "l", fn_filter, DROP_EMPTY, 0 },
	{ "sprig_uniq", "l", fn_filter, DROP_REPEATED, 0 },
	{ "sprig_without", "lv*", fn_filter, DROP_GIVEN, 0 },
	{ "sprig_toStrings", "v", fn_to_strings, false, 0 },
	{ "sprig_sortAlpha", "v", fn_to_strings, true, 0 },
	{ "sprig_until", "i", fn_until, 0, 0 },
	{ "sprig_untilStep", "iii", fn_until, 0, 0 },
	{ 0 },
};
