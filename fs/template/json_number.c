/* Go's json.Number, and its methods. */
#include "fs/template/functions.h"
#include "fs/template/number.h"

static struct value number_string(struct run *run UNUSED, const struct arguments *args)
{
	return value_str(args->self->str);
}

static struct value number_int(struct run *run, const struct arguments *args)
{
	int64_t integer;

	if (!number_parse_int(args->self->str, 10, &integer))
		return run_fail(run, "the number is not an integer of 64 bits");
	return value_int(&type_int64, integer);
}

static struct value number_float(struct run *run, const struct arguments *args)
{
	double real;

	if (!number_parse_float(args->self->str, &real))
		return run_fail(run, "the number is out of range");
	return value_float(real);
}

/* A number in a secret is kept as it was written, and so is a kind of string. */
const struct type type_number = {
	.name = "json.Number",
	.kind = KIND_STRING,
	.methods =
		(const struct function[]){
			{ "String", "", number_string, 0, 0 },
			{ "Int64", "", number_int, 0, 0 },
			{ "Float64", "", number_float, 0, 0 },
			{ 0 },
		},
};
