#include "fs/template/eval.h"

#include "fs/template/format.h"
#include "fs/template/functions.h"

/* Blocks and parentheses within all the calls in progress: this bounds the stack. */
#define TOTAL_NESTING (8 * LIMIT_NESTING)

enum flow {
	FLOW_NEXT,
	FLOW_BREAK,
	FLOW_CONTINUE,
	FLOW_UNKNOWN, /* any of the three */
};

bool eval_descend(struct run *run)
{
	if (++run->depth > TOTAL_NESTING)
		run_fail(run, "nesting through template calls is deeper than the limit of %d",
			 TOTAL_NESTING);
	return !run->failed;
}

/* Any method might be scratch's. */
static bool may_mutate(const struct ast *command)
{
	const struct ast *first = command->child;

	if (first->kind == AST_FUNCTION)
		return first->function->flags & FUNCTION_MUTATES;
	return first->kind == AST_CHAIN && (first->next || command->piped);
}

static enum flow eval_list(struct run *run, const struct ast *list, const struct value *dot);

/* A plan needs the calls of every branch that might run, and those after its jumps. */
static void explore(struct run *run, const struct ast *list)
{
	eval_list(run, list, &VALUE_UNKNOWN);
	run->explores = false;
	eval_pass_over(run, list->child);
	run->explores = true;
}

static bool pass_over_one(struct run *run, const struct ast *ast)
{
	if (ast->kind == AST_LIST && run->explores) {
		explore(run, ast);
		return false;
	}
	switch (ast->kind) {
	case AST_BREAK:
	case AST_CONTINUE:
		return true;
	case AST_RANGE:
		/* The jumps in its body end there. */
		pass_over_one(run, ast->child);
		pass_over_one(run, ast->child->next);
		return eval_pass_over(run, ast->child->next->next);
	case AST_PIPELINE:
		for (uint32_t i = 0; i < ast->slot_count; i++)
			run->variables[ast->slots[i]] = VALUE_UNKNOWN;
		break;
	case AST_COMMAND:
		run->maps_unknown |= run->template->mutates && may_mutate(ast);
		break;
	case AST_TEMPLATE:
		run->maps_unknown |= run->template->mutates;
		break;
	default:
		break;
	}
	return eval_pass_over(run, ast->child);
}

bool eval_pass_over(struct run *run, const struct ast *first)
{
	bool jumps = false;

	run->incomplete = true;
	for (; first && run_visit(run, 0); first = first->next)
		jumps |= pass_over_one(run, first);
	return jumps;
}

static enum flow flow_past(struct run *run, const struct ast *first)
{
	return eval_pass_over(run, first) ? FLOW_UNKNOWN : FLOW_NEXT;
}

/* From `start` to the end of the output. */
static void add_span(struct run *run, struct spans *spans, size_t start, bool bare)
{
	size_t end = run->output->text.len;

	if (start >= end)
		return;
	*PUSH(spans->at, spans->count) =
		(struct span){ (uint32_t)start, (uint32_t)end, run->at, bare };
	run->other_memory += sizeof(struct span);
}

static void print_value(struct run *run, const struct ast *action, const struct value *value)
{
	struct buf *text = &run->output->text;
	size_t start = text->len;

	run->at = action->at;
	run->incomplete |= value->kind == KIND_UNKNOWN;
	if (value->kind == KIND_UNKNOWN || !run_is_set(run, value) || !run_present(run, value))
		return;
	if (value->kind == KIND_NIL && run->template->options.error_on_missing_key)
		run_fail(run,
			 "the value is nil; test it with `if` or `with`, or give it a default");
	format_action(run, text, value);
	if (!run_fits(run, text->len) || !(run->template->options.env || run->template->captures))
		return;
	if (!value->public)
		add_span(run, &run->hidden, start, value->bare);
	if (value->written != WRITTEN_ALL)
		add_span(run, &run->foreign, start + value->written, false);
}

/* `with secret` is sure to run its body, so the secrets in that need not wait for this one. */
static bool is_always_true(const struct ast *pipeline)
{
	const struct ast *last = pipeline->child;

	while (last->next)
		last = last->next;
	return last->child->kind == AST_FUNCTION && last->child->function->flags & FUNCTION_TRUE;
}

static enum flow eval_branch(struct run *run, const struct ast *branch, const struct value *dot)
{
	const struct ast *arm = branch->child;

	for (; arm && arm->kind == AST_PIPELINE; arm = arm->next->next) {
		struct value value = eval_pipeline(run, arm, dot);

		if (value.kind == KIND_UNKNOWN && !is_always_true(arm))
			return flow_past(run, arm->next);
		if (value.kind == KIND_UNKNOWN || value_truth(&value))
			return eval_list(run, arm->next, branch->kind == AST_WITH ? &value : dot);
	}
	return arm ? eval_list(run, arm, dot) : FLOW_NEXT;
}

/* What a range walks. */
struct cursor {
	struct value over;
	struct dict_entry **entries;
	uint64_t turns;
};

static bool cursor_next(struct cursor *cursor, struct value *key, struct value *item)
{
	const struct value *over = &cursor->over;
	uint64_t turn = cursor->turns;

	*key = value_int(&type_int, (int64_t)turn);
	key->public = true;
	if (over->kind == KIND_LIST && turn < value_len(over)) {
		*item = over->items[turn];
	} else if (cursor->entries && cursor->entries[turn]) {
		*key = cursor->entries[turn]->key;
		*item = cursor->entries[turn]->value;
	} else if (over->kind == KIND_LOOP && over->loop->next < over->loop->end) {
		*item = value_int(&type_int64, over->loop->next++);
	} else if ((over->kind == KIND_INT && (int64_t)turn < over->integer) ||
		   (over->kind == KIND_UINT && turn < over->natural)) {
		*item = *over;
		item->natural = turn;
	} else {
		return false;
	}
	cursor->turns++;
	return true;
}

static bool check_rangeable(struct run *run, const struct ast *pipeline, struct value *over)
{
	bool is_integer = over->kind == KIND_INT || over->kind == KIND_UINT;

	run->at = pipeline->at;
	if (is_integer && pipeline->slot_count > 1)
		run_fail(run, "a range over an integer takes one variable at most");
	else if (!is_integer && !value_is_nil(over) &&
		 (!value_is_container(over) || over->kind == KIND_STRUCT))
		run_fail(run, "cannot range over %s", value_noun(over));
	return run_work(run, over->kind == KIND_MAP ? 16 * value_len(over) : 0);
}

static enum flow eval_range(struct run *run, const struct ast *range, const struct value *dot)
{
	const struct ast *pipeline = range->child, *body = pipeline->next;
	struct cursor cursor = { .over = eval_pipeline(run, pipeline, dot) };
	AUTO_FREE struct dict_entry **entries = NULL;
	enum flow flow = FLOW_NEXT;
	struct value key, item;

	if (cursor.over.kind == KIND_UNKNOWN || !check_rangeable(run, pipeline, &cursor.over))
		return pass_over_one(run, range) ? FLOW_UNKNOWN : FLOW_NEXT;
	if (cursor.over.kind == KIND_MAP)
		cursor.entries = entries = dict_entries(cursor.over.dict);
	while (flow != FLOW_BREAK && cursor_next(&cursor, &key, &item) && run_step(run)) {
		for (uint32_t i = 0; i < pipeline->slot_count; i++)
			run->variables[pipeline->slots[i]] =
				i + 1 < pipeline->slot_count ? key : item;
		flow = eval_list(run, body, &item);
		if (flow == FLOW_UNKNOWN || (run->maps_unknown && cursor.over.kind == KIND_MAP)) {
			/* A `loop` may be ranged over again, from wherever this one stopped. */
			run->maps_unknown |= cursor.over.kind == KIND_LOOP;
			pass_over_one(run, range);
			break;
		}
	}
	if (!body->next)
		run_is_set(run, &cursor.over);
	if (cursor.turns > 0 || !body->next)
		return FLOW_NEXT;
	/* As in Go, a break in the `else` ends only this range. */
	flow = eval_list(run, body->next, dot);
	return flow == FLOW_BREAK ? FLOW_NEXT : flow;
}

static void eval_call(struct run *run, const struct ast *call, const struct value *dot)
{
	const struct definition *definition = call->definition;
	struct value value = call->child ? eval_pipeline(run, call->child, dot) : value_nil();

	run->at = call->at;
	if (!definition->body)
		run_fail(run, "template \"%.*s\" is not defined", (int)definition->name.len,
			 definition->name.data);
	else
		eval_template(run, definition, value);
}

static enum flow eval_statement(struct run *run, const struct ast *ast, const struct value *dot)
{
	struct value value;

	run->at = ast->at;
	if (ast->kind == AST_TEXT) {
		if (run_fits(run, run->output->text.len + ast->text.len))
			str_append(&run->output->text, ast->text);
		return FLOW_NEXT;
	}
	if (!run_step(run))
		return FLOW_NEXT;
	switch (ast->kind) {
	case AST_ACTION:
		value = eval_pipeline(run, ast->child, dot);
		if (ast->child->slot_count == 0)
			print_value(run, ast, &value);
		return FLOW_NEXT;
	case AST_IF:
	case AST_WITH:
		return eval_branch(run, ast, dot);
	case AST_RANGE:
		return eval_range(run, ast, dot);
	case AST_TEMPLATE:
		eval_call(run, ast, dot);
		return FLOW_NEXT;
	default:
		return ast->kind == AST_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
	}
}

static enum flow eval_list(struct run *run, const struct ast *list, const struct value *dot)
{
	enum flow flow = FLOW_NEXT;

	eval_descend(run);
	for (const struct ast *ast = list->child; ast && flow == FLOW_NEXT && !run->failed;
	     ast = ast->next) {
		flow = eval_statement(run, ast, dot);
		run_forgive(run);
	}
	run->depth--;
	return flow;
}

void eval_template(struct run *run, const struct definition *definition, struct value dot)
{
	size_t size = definition->slot_count * sizeof(struct value);
	struct value *outer = run->variables;

	if (run->calls > LIMIT_NESTING)
		run_fail(run, "the nesting of template calls is deeper than the limit of %d",
			 LIMIT_NESTING);
	if (!run_afford(run, size))
		return;
	run->variables = xcalloc(1, size);
	/* A declaration that `and` or `or` cuts short leaves its variable nil. */
	for (uint32_t slot = 0; slot < definition->slot_count; slot++)
		run->variables[slot] = slot ? value_nil() : dot;
	run->other_memory += size;
	run->calls++;
	eval_list(run, definition->body, &dot);
	run->calls--;
	run->other_memory -= size;
	free(run->variables);
	run->variables = outer;
}
