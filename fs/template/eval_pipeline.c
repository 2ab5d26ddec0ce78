#include "fs/template/eval.h"
#include "fs/template/functions.h"

/* What a command passes to its first operand. */
struct given {
	const struct ast *operands;
	const struct value *piped; /* the last argument, or NULL */
};

static const struct given nothing;

static struct value eval_operand(struct run *run, const struct ast *ast, const struct value *dot,
				 const struct given *given);

static struct value eval_lazy(struct run *run, const struct function *function,
			      const struct value *dot, const struct given *given)
{
	struct value value = VALUE_UNKNOWN;
	const struct ast *operand = given->operands;

	for (; operand; operand = operand->next) {
		value = eval_operand(run, operand, dot, &nothing);
		if (value.kind == KIND_UNKNOWN) {
			eval_pass_over(run, operand->next);
			break;
		}
		if (value_truth(&value) == function->variant)
			break;
	}
	if (!operand && given->piped)
		value = *given->piped;
	value.bare = false;
	return value;
}

static struct value eval_function(struct run *run, const struct function *function,
				  const struct value *self, const struct value *dot,
				  const struct given *given)
{
	struct arguments args = { .self = self };
	AUTO_FREE struct value *values = NULL;
	size_t count = given->piped != NULL;
	uint32_t at = run->at;

	if (function->flags & FUNCTION_LAZY && (given->operands || given->piped))
		return eval_lazy(run, function, dot, given);
	for (const struct ast *operand = given->operands; operand; operand = operand->next)
		count++;
	args.at = values = xcalloc(count, sizeof(*values));
	for (const struct ast *operand = given->operands; operand; operand = operand->next)
		values[args.count++] = eval_operand(run, operand, dot, &nothing);
	if (given->piped)
		values[args.count++] = *given->piped;
	run->at = at;
	return function_call(run, function, &args);
}

static struct value struct_field(struct run *run, const struct value *record, struct str name)
{
	const char *const *fields = record->type->fields;
	AUTO_BUF struct buf known = { 0 };

	if (!record->items)
		return run_fail(run, "nil has no field \"%.*s\"", (int)name.len, name.data);
	for (size_t i = 0; fields[i]; i++)
		if (str_is(name, fields[i]))
			return record->items[i];
	for (size_t i = 0; fields[i]; i++)
		buf_printf(&known, ", %s", fields[i]);
	for (const struct function *method = record->type->methods; method && method->name;
	     method++)
		buf_printf(&known, ", %s", method->name);
	return run_fail(run, "no field \"%.*s\"; the fields are%s", (int)name.len, name.data,
			buf_str(&known) + (known.len > 0));
}

/* `chained` says that `from` is itself a field, which in Go must not be nil. */
static struct value plain_field(struct run *run, const struct value *from, const struct value *name,
				bool chained)
{
	if (from->kind == KIND_MAP)
		return dict_lookup(from->dict, name);
	if (from->kind == KIND_STRUCT)
		return struct_field(run, from, name->str);
	if (from->kind == KIND_ABSENT && !from->sought_in)
		return *from;
	if (value_is_nil(from) && (!chained || run->template->options.error_on_missing_key))
		return from->kind == KIND_ABSENT ? *from : dict_lookup(NULL, name);
	if (from->kind == KIND_ABSENT)
		return run_fail_absent(run, from);
	return run_fail(run, "%s has no field \"%.*s\"", value_noun(from), (int)name->str.len,
			name->str.data);
}

static struct value refuse_arguments(struct run *run, const struct given *given, struct value value)
{
	if (given->operands || given->piped)
		return run_fail(run, "only a function takes arguments");
	return value;
}

static struct value eval_chain(struct run *run, const struct ast *chain, const struct value *dot,
			       const struct given *given)
{
	struct value value = eval_operand(run, chain->child, dot, &nothing);

	for (const struct ast *name = chain->child->next; name; name = name->next) {
		const struct given *its = name->next ? &nothing : given;
		const struct function *method;
		struct value from = value;

		if (from.kind == KIND_UNKNOWN || !run_visit(run, 0)) {
			run->maps_unknown |=
				run->template->mutates && (given->operands || given->piped);
			eval_pass_over(run, given->operands);
			return VALUE_UNKNOWN;
		}
		run->at = name->at;
		method = function_in(from.type->methods, name->constant->str);
		if (method && (from.kind != KIND_STRUCT || from.items))
			value = eval_function(run, method, &from, dot, its);
		else
			value = refuse_arguments(run, its,
						 plain_field(run, &from, name->constant,
							     name != chain->child->next));
	}
	return value;
}

static struct value eval_term(struct run *run, const struct ast *ast, const struct value *dot)
{
	struct value value = VALUE_UNKNOWN;

	switch (ast->kind) {
	case AST_CONSTANT:
		return *ast->constant;
	case AST_DOT:
		return *dot;
	case AST_VARIABLE:
		return run->variables[ast->slot];
	default:
		if (eval_descend(run))
			value = eval_pipeline(run, ast, dot);
		run->depth--;
		return value;
	}
}

static struct value eval_operand(struct run *run, const struct ast *ast, const struct value *dot,
				 const struct given *given)
{
	struct value value;

	run->at = ast->at;
	if (!run_visit(run, 0))
		return VALUE_UNKNOWN;
	if (ast->kind == AST_FUNCTION)
		value = eval_function(run, ast->function, NULL, dot, given);
	else if (ast->kind == AST_CHAIN)
		value = eval_chain(run, ast, dot, given);
	else
		value = refuse_arguments(run, given, eval_term(run, ast, dot));
	return run->maps_unknown && value_is_container(&value) ? VALUE_UNKNOWN : value;
}

struct value eval_pipeline(struct run *run, const struct ast *pipeline, const struct value *dot)
{
	struct value value = VALUE_UNKNOWN;

	for (const struct ast *command = pipeline->child; command; command = command->next) {
		const struct ast *first = command->child;
		struct value previous = value;
		struct given given = { first->next, command->piped ? &previous : NULL };

		value = eval_operand(run, first, dot, &given);
		if (first->kind == AST_CONSTANT && value.kind == KIND_NIL)
			value = run_fail(run, "nil is not a command");
	}
	for (uint32_t i = 0; i < pipeline->slot_count; i++)
		run->variables[pipeline->slots[i]] = value;
	return value;
}
