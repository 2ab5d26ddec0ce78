/* Truth, comparison, defaults and types. */
#include "fs/template/format.h"
#include "fs/template/functions.h"

enum order { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8, INCOMPARABLE = 16 };

/* Go compares no integer with a float. A number from JSON is not known to be either. */
static bool is_from_json(const struct value *value)
{
	return value->type == &type_number || (value->kind == KIND_FLOAT && value->digits);
}

static enum order order_numbers(const struct value *a, const struct value *b)
{
	struct value x, y;
	long double left, right;

	if (!value_to_number(a, &x) || !value_to_number(b, &y))
		return INCOMPARABLE;
	if ((x.kind == KIND_FLOAT) != (y.kind == KIND_FLOAT) && !is_from_json(a) &&
	    !is_from_json(b))
		return INCOMPARABLE;
	left = value_real(&x);
	right = value_real(&y);
	return left < right ? LESS : left > right ? GREATER : left == right ? EQUAL : UNORDERED;
}

/* Go's json.Number compares with strings as a string. It may also meet any number here. */
static enum order order_of(const struct value *a, const struct value *b)
{
	int order;

	if (a->kind != KIND_STRING || b->kind != KIND_STRING)
		return order_numbers(a, b);
	order = str_compare(a->str, b->str);
	return order < 0 ? LESS : order > 0 ? GREATER : EQUAL;
}

static enum order equality_of(const struct value *a, const struct value *b)
{
	bool same;

	if (value_is_nil(a) || value_is_nil(b) ||
	    (a->kind == b->kind && (value_is_nothing(a) || value_is_nothing(b))))
		same = value_is_nothing(a) == value_is_nothing(b);
	else if (a->kind == KIND_BOOL && b->kind == KIND_BOOL)
		same = a->boolean == b->boolean;
	else if (a->kind == KIND_COMPLEX && b->kind == KIND_COMPLEX)
		same = a->real == b->real && a->imaginary == b->imaginary;
	else if (a->kind == KIND_STRUCT && b->kind == KIND_STRUCT)
		same = a->items == b->items;
	else
		return order_of(a, b);
	return same ? EQUAL : UNORDERED;
}

static struct value fail_incomparable(struct run *run, const struct value *a, const struct value *b)
{
	return run_fail(run, "cannot compare %s with %s", value_noun(a), value_noun(b));
}

static struct value fn_equal(struct run *run, const struct arguments *args)
{
	for (size_t i = 1; i < args->count; i++) {
		enum order order = equality_of(&args->at[0], &args->at[i]);

		if (order == INCOMPARABLE)
			return fail_incomparable(run, &args->at[0], &args->at[i]);
		if (order == EQUAL)
			return value_bool(args->variant);
	}
	return value_bool(!args->variant);
}

static struct value fn_order(struct run *run, const struct arguments *args)
{
	enum order order = order_of(&args->at[0], &args->at[1]);

	if (order == INCOMPARABLE)
		return fail_incomparable(run, &args->at[0], &args->at[1]);
	return value_bool(order & (unsigned)args->variant);
}

static struct value fn_not(struct run *run UNUSED, const struct arguments *args)
{
	return value_bool(!value_truth(&args->at[0]));
}

static struct value fn_default(struct run *run UNUSED, const struct arguments *args)
{
	return args->at[args->count > 1 && value_truth(&args->at[1])];
}

/* Like `and` and `or`, it stops at the truth value in `variant`. */
static struct value fn_quantify(struct run *run UNUSED, const struct arguments *args)
{
	for (size_t i = 0; i < args->count; i++)
		if (value_truth(&args->at[i]) == args->variant)
			return value_bool(args->variant);
	return value_bool(!args->variant);
}

static struct value fn_coalesce(struct run *run UNUSED, const struct arguments *args)
{
	struct value none = value_nil();

	for (size_t i = 0; i < args->count; i++) {
		if (value_truth(&args->at[i]))
			return args->at[i];
		none.unset = args->at[i].unset;
	}
	return none;
}

static struct value fn_ternary(struct run *run UNUSED, const struct arguments *args)
{
	return args->at[!args->at[2].boolean];
}

static struct value fn_deep_equal(struct run *run, const struct arguments *args)
{
	return value_bool(value_deep_equal(run, &args->at[0], &args->at[1], 0));
}

/* As Go's reflect.Kind prints. */
static const char *kind_of(const struct value *value)
{
	static const char *const kinds[] = {
		[KIND_ABSENT] = "invalid", [KIND_NIL] = "invalid", [KIND_STRING] = "string",
		[KIND_LIST] = "slice",     [KIND_MAP] = "map",     [KIND_STRUCT] = "struct",
		[KIND_LOOP] = "chan",
	};

	if (value->type->name[0] == '*')
		return "ptr";
	if (kinds[value->kind])
		return kinds[value->kind];
	return value->type->describe ? "struct" : value->type->name;
}

/* The last argument's type, or its kind. With another before it, whether it is that. */
static struct value fn_type(struct run *run UNUSED, const struct arguments *args)
{
	const struct value *value = &args->at[args->count - 1];
	const char *name = args->variant ? kind_of(value) : value->type->name;

	return args->count > 1 ? value_bool(str_is(args->at[0].str, name))
			       : value_str(str_of(name));
}

static struct value fn_fail(struct run *run, const struct arguments *args)
{
	return run_fail(run, "%s", format_shown(run, &args->at[0]));
}

const struct function functions_logic[] = {
	{ "and", "tt*", NULL, false, FUNCTION_LAZY },
	{ "or", "tt*", NULL, true, FUNCTION_LAZY },
	{ "not", "t", fn_not, 0, 0 },
	{ "eq", "ttt*", fn_equal, true, 0 },
	{ "ne", "tt", fn_equal, false, 0 },
	{ "lt", "vv", fn_order, LESS, 0 },
	{ "le", "vv", fn_order, LESS | EQUAL, 0 },
	/* Go defines these two by negating the last two, which shows with NaN. */
	{ "gt", "vv", fn_order, GREATER | UNORDERED, 0 },
	{ "ge", "vv", fn_order, GREATER | EQUAL | UNORDERED, 0 },
	{ "sprig_default", "tt*", fn_default, 0, 0 },
	{ "sprig_empty", "t", fn_not, 0, 0 },
	{ "sprig_all", "t*", fn_quantify, false, 0 },
	{ "sprig_any", "t*", fn_quantify, true, 0 },
	{ "sprig_coalesce", "t*", fn_coalesce, 0, FUNCTION_SELECTS },
	{ "sprig_ternary", "ttb", fn_ternary, 0, FUNCTION_SELECTS },
	{ "sprig_deepEqual", "tt", fn_deep_equal, 0, 0 },
	{ "sprig_typeOf", "t", fn_type, false, 0 },
	{ "sprig_typeIs", "st", fn_type, false, 0 },
	{ "sprig_kindOf", "t", fn_type, true, 0 },
	{ "sprig_kindIs", "st", fn_type, true, 0 },
	{ "sprig_fail", "s", fn_fail, 0, 0 },
	{ 0 },
};
