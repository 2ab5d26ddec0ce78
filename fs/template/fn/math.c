/* Arithmetic, and reading numbers. In a pipeline the piped value is the left operand. */
#include "fs/template/functions.h"
#include "fs/template/number.h"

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
	{ 0 },
};
