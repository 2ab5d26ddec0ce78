/* Arithmetic, and reading numbers. */
#include "fs/template/functions.h"
#include "fs/template/number.h"

#include <math.h>

/* In a pipeline the piped value is the left operand. */
static bool read_operands(struct run *run, const struct arguments *args, struct value *left,
			  struct value *right)
{
	for (size_t i = 0; i < 2; i++)
		if (!value_to_number(&args->at[i], i ? left : right))
			run_fail(run, "argument %zu is %s, but must be a number", i + 1,
				 value_noun(&args->at[i]));
	return !run->failed;
}

/* A result that comes from a whole number in JSON stays whole, if it is. */
static struct value real_arithmetic(struct run *run, int operation, const struct value *left,
				    const struct value *right)
{
	bool from_whole = (left->kind == KIND_FLOAT && left->digits) ||
			  (right->kind == KIND_FLOAT && right->digits);
	double a = (double)value_real(left), b = (double)value_real(right);
	double result = operation == '+'   ? a + b
			: operation == '-' ? a - b
			: operation == '*' ? a * b
					   : a / b;

	return from_whole ? value_whole_float(run, result) : value_float(result);
}

/* Overflow wraps around, as in Go. */
static struct value whole_arithmetic(struct run *run, int operation, const struct value *left,
				     const struct value *right)
{
	bool is_signed = left->kind == KIND_INT || right->kind == KIND_INT;
	uint64_t a = left->natural, b = right->natural, result;

	if (operation != '/' && operation != '%')
		result = operation == '+' ? a + b : operation == '-' ? a - b : a * b;
	else if (b == 0)
		return run_fail(run, "division by zero");
	else if (!is_signed)
		result = operation == '/' ? a / b : a % b;
	else if (right->integer == -1)
		result = operation == '/' ? 0 - a : 0;
	else
		result = (uint64_t)(operation == '/' ? left->integer / right->integer
						     : left->integer % right->integer);
	return is_signed ? value_int(&type_int64, (int64_t)result)
			 : value_uint(&type_uint64, result);
}

static bool make_whole(struct value *number)
{
	int64_t integer;

	if (number->kind == KIND_FLOAT && number->digits && value_to_int(number, &integer))
		*number = value_int(&type_int64, integer);
	return number->kind != KIND_FLOAT;
}

static struct value fn_arithmetic(struct run *run, const struct arguments *args)
{
	struct value left = VALUE_UNKNOWN, right = VALUE_UNKNOWN;

	if (!read_operands(run, args, &left, &right))
		return VALUE_UNKNOWN;
	if (args->variant == '%' && !(make_whole(&left) && make_whole(&right)))
		return run_fail(run, "both arguments must be integers");
	if (left.kind == KIND_FLOAT || right.kind == KIND_FLOAT)
		return real_arithmetic(run, args->variant, &left, &right);
	return whole_arithmetic(run, args->variant, &left, &right);
}

static struct value fn_extreme(struct run *run, const struct arguments *args)
{
	struct value left = VALUE_UNKNOWN, right = VALUE_UNKNOWN, chosen;

	if (!read_operands(run, args, &left, &right))
		return VALUE_UNKNOWN;
	chosen = args->variant * value_real(&left) > args->variant * value_real(&right) ? left
											: right;
	if (chosen.kind != KIND_FLOAT)
		chosen.type = chosen.kind == KIND_INT ? &type_int64 : &type_uint64;
	return chosen;
}

static bool parse_bool(struct str text, bool *boolean)
{
	static const char *const words[] = { "0",     "1",    "f",     "t",    "F",     "T",
					     "false", "true", "False", "True", "FALSE", "TRUE" };

	for (size_t i = 0; i < ARRAY_LEN(words); i++) {
		*boolean = i % 2;
		if (str_is(text, words[i]))
			return true;
	}
	return false;
}

static struct value fn_parse(struct run *run, const struct arguments *args)
{
	struct str text = args->at[0].str.len ? args->at[0].str : str_of("0");
	int64_t integer;
	uint64_t natural;
	double real;
	bool boolean;

	switch (args->variant) {
	case KIND_INT:
		return number_parse_int(text, 10, &integer)
			       ? value_int(&type_int64, integer)
			       : run_fail(run, "the text is not an integer of 64 bits");
	case KIND_UINT:
		return number_parse_uint(text, 10, &natural)
			       ? value_uint(&type_uint64, natural)
			       : run_fail(run, "the text is not an unsigned integer of 64 bits");
	case KIND_FLOAT:
		return number_parse_float(text, &real) ? value_float(real)
						       : run_fail(run, "the text is not a number");
	default:
		return parse_bool(text, &boolean) ? value_bool(boolean)
						  : run_fail(run, "the text is not true or false");
	}
}

/* Sprig's functions take any value, and what is no number is 0. */
static double to_real(const struct value *value)
{
	struct value number;
	double real;

	if (value->kind == KIND_STRING)
		return number_parse_float(value->str, &real) ? real : 0;
	if (value_to_number(value, &number))
		return (double)value_real(&number);
	return value->kind == KIND_BOOL && value->boolean;
}

/* Text has Go's prefixes, and may end in ".0". A float loses its fraction. */
static int64_t to_integer(const struct value *value)
{
	struct value whole = value_float(trunc(to_real(value)));
	struct str text, fraction;
	int64_t integer;

	if (value->kind == KIND_STRING) {
		bool has_point = str_cut(value->str, str_of("."), &text, &fraction);
		size_t zeros = 0;

		while (zeros < fraction.len && fraction.data[zeros] == '0')
			zeros++;
		if (has_point && (zeros == 0 || zeros < fraction.len))
			return 0;
		return number_parse_int(text, 0, &integer) ? integer : 0;
	}
	if (value->kind == KIND_UINT)
		return (int64_t)value->natural;
	return value_to_int(value, &integer) || value_to_int(&whole, &integer) ? integer
									       : INT64_MIN;
}

static struct value fn_integer(struct run *run UNUSED, const struct arguments *args)
{
	return value_int(args->variant ? &type_int64 : &type_int, to_integer(&args->at[0]));
}

static struct value fn_atoi(struct run *run UNUSED, const struct arguments *args)
{
	struct str text = args->at[0].str;
	int64_t integer;

	if (!number_parse_int(text, 10, &integer))
		integer = !number_is_whole(text) ? 0 : text.data[0] == '-' ? INT64_MIN : INT64_MAX;
	return value_int(&type_int, integer);
}

static struct value fn_real(struct run *run UNUSED, const struct arguments *args)
{
	double real = to_real(&args->at[0]);

	return value_float(args->variant < 0 ? floor(real) : args->variant > 0 ? ceil(real) : real);
}

/* The number, its places, and the fraction from which it goes up. */
static struct value fn_round(struct run *run UNUSED, const struct arguments *args)
{
	double scale = pow(10, (double)args->at[1].integer), scaled = scale * to_real(&args->at[0]);
	bool up = scaled - trunc(scaled) >= (args->count > 2 ? to_real(&args->at[2]) : 0.5);

	return value_float((up ? ceil(scaled) : floor(scaled)) / scale);
}

/* From left to right. `<` and `>` keep the least and the greatest, and `1` adds 1. */
static struct value fn_fold(struct run *run, const struct arguments *args)
{
	int operation = args->variant;
	struct value left = value_int(&type_int64, args->count ? to_integer(&args->at[0]) : 0);

	left.natural += operation == '1';
	for (size_t i = 1; i < args->count; i++) {
		struct value right = value_int(&type_int64, to_integer(&args->at[i]));

		if (operation != '<' && operation != '>')
			left = whole_arithmetic(run, operation, &left, &right);
		else if ((right.integer < left.integer) == (operation == '<'))
			left = right;
	}
	return left;
}

const struct function functions_math[] = {
	{ "add", "vv", fn_arithmetic, '+', 0 },
	{ "subtract", "vv", fn_arithmetic, '-', 0 },
	{ "multiply", "vv", fn_arithmetic, '*', 0 },
	{ "divide", "vv", fn_arithmetic, '/', 0 },
	{ "modulo", "vv", fn_arithmetic, '%', 0 },
	{ "minimum", "vv", fn_extreme, -1, 0 },
	{ "maximum", "vv", fn_extreme, 1, 0 },
	{ "parseInt", "s", fn_parse, KIND_INT, 0 },
	{ "parseUint", "s", fn_parse, KIND_UINT, 0 },
	{ "parseFloat", "s", fn_parse, KIND_FLOAT, 0 },
	{ "parseBool", "s", fn_parse, KIND_BOOL, 0 },
	{ "sprig_int", "v", fn_integer, false, 0 },
	{ "sprig_int64", "v", fn_integer, true, 0 },
	{ "sprig_atoi", "s", fn_atoi, 0, 0 },
	{ "sprig_float64", "v", fn_real, 0, 0 },
	{ "sprig_floor", "v", fn_real, -1, 0 },
	{ "sprig_ceil", "v", fn_real, 1, 0 },
	{ "sprig_round", "viv?", fn_round, 0, 0 },
	{ "sprig_add", "v*", fn_fold, '+', 0 },
	{ "sprig_add1", "v", fn_fold, '1', 0 },
	{ "sprig_sub", "vv", fn_fold, '-', 0 },
	{ "sprig_mul", "vv*", fn_fold, '*', 0 },
	{ "sprig_div", "vv", fn_fold, '/', 0 },
	{ "sprig_mod", "vv", fn_fold, '%', 0 },
	{ "sprig_min", "vv*", fn_fold, '<', 0 },
	{ "sprig_max", "vv*", fn_fold, '>', 0 },
	{ 0 },
};
