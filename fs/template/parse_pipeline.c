/* Pipelines, their operands and their variables. */
#include "fs/template/functions.h"
#include "fs/template/parser.h"

uint32_t scope_declare(struct scope *scope, struct str name)
{
	struct declaration *declaration = NEW(struct declaration);

	declaration->name = name;
	declaration->slot = scope->newest ? scope->newest->slot + 1 : 0;
	declaration->previous = scope->newest;
	declaration->shadowed = map_put(&scope->names, name.data, name.len, declaration);
	scope->newest = declaration;
	if (scope->slot_count <= declaration->slot)
		scope->slot_count = declaration->slot + 1;
	return declaration->slot;
}

void scope_unwind(struct scope *scope, const struct declaration *kept)
{
	while (scope->newest != kept) {
		AUTO_FREE struct declaration *gone = scope->newest;

		if (gone->shadowed)
			map_put(&scope->names, gone->name.data, gone->name.len, gone->shadowed);
		else
			map_remove(&scope->names, gone->name.data, gone->name.len);
		scope->newest = gone->previous;
	}
}

static uint32_t find_slot(struct parser *parser, const struct token *variable)
{
	struct str name = variable->text;
	const struct declaration *declaration = map_get(&parser->scope->names, name.data, name.len);

	if (declaration)
		return declaration->slot;
	parser_fail(parser, variable->at, "undefined variable %.*s", (int)name.len, name.data);
	return 0;
}

static struct ast *constant_ast(struct parser *parser, uint32_t at, struct value value)
{
	struct ast *ast = parser_new_ast(parser, AST_CONSTANT, at);
	struct value *constant = pool_alloc(&parser->template->pool, sizeof(*constant));

	*constant = value;
	constant->public = true;
	constant->written = WRITTEN_ALL;
	ast->constant = constant;
	return ast;
}

struct ast *parser_constant(struct parser *parser)
{
	struct value value = value_zero(&type_string);
	const char *fault = lexer_constant(&parser->token, &parser->template->pool, &value);

	if (fault)
		parser_fail(parser, parser->token.at, "%s", fault);
	return constant_ast(parser, parser_take(parser).at, value);
}

static struct ast *parse_word(struct parser *parser)
{
	struct token word = parser->token;
	struct ast *ast;
	struct err why;

	if (str_is(word.text, "nil"))
		return constant_ast(parser, parser_take(parser).at, value_nil());
	if (str_is(word.text, "true") || str_is(word.text, "false"))
		return constant_ast(parser, parser_take(parser).at,
				    value_bool(str_is(word.text, "true")));
	ast = parser_new_ast(parser, AST_FUNCTION, word.at);
	ast->function = function_find(word.text, parser->template->options.confined, &why);
	if (!ast->function)
		parser_fail(parser, word.at, "%s", why.text);
	else if (ast->function->flags & FUNCTION_MUTATES)
		parser->template->mutates = true;
	else if (ast->function->flags & FUNCTION_OPENS)
		parser->template->computed_paths++;
	parser->template->captures |= ast->function == functions_execute;
	parser_take(parser);
	return ast;
}

/* NULL if none is next. */
static struct ast *parse_term(struct parser *parser)
{
	struct token token = parser->token;
	struct ast *ast;

	switch (token.kind) {
	case TOKEN_WORD:
		return parse_word(parser);
	case TOKEN_NUMBER:
	case TOKEN_CHARACTER:
	case TOKEN_STRING:
		return parser_constant(parser);
	case TOKEN_DOT:
		return parser_new_ast(parser, AST_DOT, parser_take(parser).at);
	case TOKEN_VARIABLE:
		ast = parser_new_ast(parser, AST_VARIABLE, token.at);
		ast->slot = find_slot(parser, &token);
		parser_take(parser);
		return ast;
	case TOKEN_LEFT_PAREN:
		parser_descend(parser);
		parser_take(parser);
		ast = parser_pipeline(parser, "parentheses", TOKEN_RIGHT_PAREN);
		parser->depth--;
		return ast;
	default:
		return NULL;
	}
}

static bool field_follows(const struct parser *parser)
{
	return parser->token.kind == TOKEN_FIELD && !parser->token.spaced;
}

static bool is_plain(const struct ast *operand)
{
	return operand->kind == AST_CONSTANT || operand->kind == AST_DOT;
}

static struct ast *parse_operand(struct parser *parser)
{
	uint32_t at = parser->token.at;
	struct ast *chain, *last;

	if (parser->token.kind == TOKEN_FIELD) {
		last = parser_new_ast(parser, AST_DOT, at);
	} else {
		last = parse_term(parser);
		if (!last || is_plain(last) || !field_follows(parser))
			return last;
	}
	chain = parser_new_ast(parser, AST_CHAIN, at);
	chain->child = last;
	do {
		struct token field = parser_take(parser);

		last->next = constant_ast(parser, field.at, value_str(str_from(field.text, 1)));
		last = last->next;
	} while (field_follows(parser));
	return chain;
}

static struct ast *parse_command(struct parser *parser, const char *where)
{
	struct ast *command = parser_new_ast(parser, AST_COMMAND, parser->token.at);
	struct ast **tail = &command->child;

	while ((*tail = parse_operand(parser))) {
		tail = &(*tail)->next;
		if (!parser->token.spaced)
			break;
	}
	if (!command->child)
		parser_unexpected(parser, where);
	return command;
}

/* Takes `$a :=`, `$a =` or, in a range, `$a, $b :=`. Returns whether they are new variables. */
static bool parse_targets(struct parser *parser, bool in_range, struct token targets[2],
			  uint32_t *count)
{
	struct lexer ahead = parser->lexer;
	enum token_kind next;

	if (parser->token.kind != TOKEN_VARIABLE)
		return false;
	next = lexer_next(&ahead).kind;
	if (next != TOKEN_DECLARE && next != TOKEN_ASSIGN && next != TOKEN_COMMA)
		return false;
	targets[(*count)++] = parser_take(parser);
	if (in_range && parser_accept(parser, TOKEN_COMMA)) {
		targets[(*count)++] = parser->token;
		if (!parser_accept(parser, TOKEN_VARIABLE))
			parser_unexpected(parser, "a range's variables");
	}
	if (parser_accept(parser, TOKEN_DECLARE))
		return true;
	if (!parser_accept(parser, TOKEN_ASSIGN))
		parser_unexpected(parser, "a declaration");
	return false;
}

/* Finds `file "PATH"` or `"PATH" | file` at the start of a pipeline. */
static void note_literal_path(struct template *template, const struct ast *command)
{
	const struct ast *function = command->child, *argument = function ? function->next : NULL;
	struct literal_path *noted;
	struct str path;

	if (function && !argument && command->next) {
		argument = function;
		function = command->next->child;
		if (!function || function->next)
			return;
	}
	if (!argument || function->kind != AST_FUNCTION || !function->function ||
	    !(function->function->flags & FUNCTION_OPENS) || argument->kind != AST_CONSTANT ||
	    argument->constant->kind != KIND_STRING)
		return;
	path = str_trim_space(argument->constant->str);
	noted = pool_alloc(&template->pool, sizeof(*noted));
	*noted = (struct literal_path){ pool_copy(&template->pool, path.data, path.len),
					template->literal_paths };
	template->literal_paths = noted;
	template->computed_paths--;
}

struct ast *parser_pipeline(struct parser *parser, const char *where, enum token_kind end)
{
	struct ast *pipeline = parser_new_ast(parser, AST_PIPELINE, parser->token.at);
	struct ast **tail = &pipeline->child;
	struct token targets[2] = { 0 };
	bool declares =
		parse_targets(parser, streq(where, "range"), targets, &pipeline->slot_count);

	if (parser->token.kind == end)
		parser_fail(parser, parser->token.at, "missing value in %s", where);
	do {
		struct ast *command = parse_command(parser, where);

		command->piped = pipeline->child;
		if (command->piped && command->child && is_plain(command->child))
			parser_fail(parser, command->at, "only a function can follow a |");
		*tail = command;
		tail = &command->next;
	} while (parser_accept(parser, TOKEN_PIPE) && parser->token.kind != end);
	if (end == TOKEN_RIGHT_PAREN && parser->token.kind == TOKEN_CLOSE)
		parser_fail(parser, parser->token.at, "unclosed left parenthesis");
	if (!parser_accept(parser, end))
		parser_unexpected(parser, where);
	note_literal_path(parser->template, pipeline->child);
	for (uint32_t i = 0; i < pipeline->slot_count; i++)
		pipeline->slots[i] = declares ? scope_declare(parser->scope, targets[i].text)
					      : find_slot(parser, &targets[i]);
	return pipeline;
}
