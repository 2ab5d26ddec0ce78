#include "fs/template/parser.h"

#include "fs/template/functions.h"

#include "backend/base/limits.h"
#include "backend/base/text.h"

#include <stdarg.h>
#include <stdio.h>

#define TOKEN_SHOWN 40
/* A tree is some twenty times the size of the densest text. */
#define LIMIT_TREE_BYTES (64 * MIB)

void parser_fail(struct parser *parser, size_t at, const char *format, ...)
{
	AUTO_BUF struct buf printable = { 0 };
	char text[sizeof(parser->err->text)];
	va_list args;

	parser->token.kind = TOKEN_END;
	if (parser->failed)
		return;
	parser->failed = true;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	text_add_printable(&printable, text);
	err_set(parser->err, "%s", buf_str(&printable));
	template_locate(parser->template, at, parser->err);
}

void parser_unexpected(struct parser *parser, const char *where)
{
	struct str text = parser->token.text;

	/* A literal may be a password. */
	if (parser->token.kind == TOKEN_STRING)
		parser_fail(parser, parser->token.at, "unexpected string in %s", where);
	else
		parser_fail(parser, parser->token.at, "unexpected \"%.*s\" in %s",
			    (int)(text.len < TOKEN_SHOWN ? text.len : TOKEN_SHOWN), text.data,
			    where);
}

static bool is_name_byte(char byte)
{
	return str_digit_value(byte) < 36 || byte == '_' || (unsigned char)byte >= 0x80;
}

/* For `.Data.data.user-name`, spells out `index .Data.data "user-name"`. */
static void fail_bad_name(struct parser *parser, struct token bad)
{
	const char *source = parser->template->source.data;
	size_t start = bad.at, name = bad.at, end = bad.at;

	while (name > 0 && is_name_byte(source[name - 1]))
		name--;
	if (source[bad.at] != '-' || name == 0 || source[name - 1] != '.') {
		parser_fail(parser, bad.at, "bad character \"%.*s\" after a name",
			    (int)bad.text.len, bad.text.data);
		return;
	}
	while (start > 0 &&
	       (is_name_byte(source[start - 1]) || str_has_byte(".$", source[start - 1])))
		start--;
	while (is_name_byte(source[end]) || source[end] == '-')
		end++;
	parser_fail(parser, bad.at,
		    "bad character \"-\" in a field's name; write index %s%.*s \"%.*s\"",
		    start > 0 && source[start - 1] == ')' ? "(...)" : "",
		    (int)(name - 1 > start ? name - 1 - start : 1), source + start,
		    (int)(end - name), source + name);
}

struct token parser_take(struct parser *parser)
{
	struct token taken = parser->token;

	if (parser->failed)
		return taken;
	parser->token = lexer_next(&parser->lexer);
	if (parser->token.kind == TOKEN_ERROR)
		parser_fail(parser, parser->token.at, "%s", parser->token.text.data);
	else if (parser->token.kind == TOKEN_BAD_NAME)
		fail_bad_name(parser, parser->token);
	return taken;
}

bool parser_accept(struct parser *parser, enum token_kind kind)
{
	if (parser->token.kind != kind)
		return false;
	parser_take(parser);
	return true;
}

static bool accept_word(struct parser *parser, const char *word)
{
	return str_is(parser->token.text, word) && parser_accept(parser, TOKEN_WORD);
}

static void expect_close(struct parser *parser, const char *where)
{
	if (!parser_accept(parser, TOKEN_CLOSE))
		parser_unexpected(parser, where);
}

struct ast *parser_new_ast(struct parser *parser, enum ast_kind kind, uint32_t at)
{
	const struct template_options *options = &parser->template->options;
	struct pool *pool = &parser->template->pool;
	struct ast *ast = pool_alloc(pool, sizeof(*ast));

	if (options->sandboxed && options->others_size + pool->size > LIMIT_SANDBOX_TREE_BYTES)
		parser_fail(parser, at,
			    "the templates need more than a sandbox's limit of %lu MiB of memory",
			    LIMIT_SANDBOX_TREE_BYTES / MIB);
	if (pool->size > LIMIT_TREE_BYTES)
		parser_fail(parser, at,
			    "the template needs more than the limit of %lu MiB of memory",
			    LIMIT_TREE_BYTES / MIB);
	ast->kind = kind;
	ast->at = at;
	return ast;
}

void parser_descend(struct parser *parser)
{
	if (++parser->depth > LIMIT_NESTING)
		parser_fail(parser, parser->token.at, "nesting is deeper than the limit of %d",
			    LIMIT_NESTING);
}

static struct ast *parse_statement(struct parser *parser, uint32_t at);

/* Stops at the end of the text, or with `end` or `else` as the next token. */
static struct ast *parse_list(struct parser *parser)
{
	struct ast *list = parser_new_ast(parser, AST_LIST, parser->token.at),
		   **tail = &list->child;

	while (parser->token.kind != TOKEN_END) {
		struct token token = parser_take(parser);

		if (token.kind == TOKEN_TEXT) {
			*tail = parser_new_ast(parser, AST_TEXT, token.at);
			(*tail)->text = token.text;
		} else if (parser->token.kind == TOKEN_WORD &&
			   (str_is(parser->token.text, "end") ||
			    str_is(parser->token.text, "else"))) {
			break;
		} else {
			*tail = parse_statement(parser, token.at);
		}
		if (*tail)
			tail = &(*tail)->next;
	}
	return list;
}

static void expect_end(struct parser *parser, const char *keyword, uint32_t at)
{
	if (parser->token.kind == TOKEN_END)
		parser_fail(parser, at, "this %s has no end", keyword);
	else if (accept_word(parser, "end"))
		expect_close(parser, "end");
	else
		parser_unexpected(parser, keyword);
}

/* A body's own variables are not seen by the next one. */
static struct ast *parse_body(struct parser *parser)
{
	const struct declaration *kept = parser->scope->newest;
	struct ast *list = parse_list(parser);

	scope_unwind(parser->scope, kept);
	return list;
}

static struct ast *parse_control(struct parser *parser, enum ast_kind kind, const char *keyword,
				 uint32_t at)
{
	const struct declaration *kept = parser->scope->newest;
	struct ast *control = parser_new_ast(parser, kind, at), **tail = &control->child;
	bool has_else;

	parser_descend(parser);
	do {
		struct ast *pipeline = parser_pipeline(parser, keyword, TOKEN_CLOSE);

		parser->scope->loops += kind == AST_RANGE;
		pipeline->next = parse_body(parser);
		parser->scope->loops -= kind == AST_RANGE;
		*tail = pipeline;
		tail = &pipeline->next->next;
		has_else = accept_word(parser, "else");
	} while (has_else && kind != AST_RANGE && accept_word(parser, keyword));
	if (has_else) {
		expect_close(parser, "else");
		*tail = parse_body(parser);
	}
	expect_end(parser, keyword, at);
	scope_unwind(parser->scope, kept);
	parser->depth--;
	return control;
}

static struct definition *parse_name(struct parser *parser, const char *keyword)
{
	struct definition *definition;
	struct str name = str_of("");

	if (parser->token.kind == TOKEN_STRING)
		name = parser_constant(parser)->constant->str;
	else
		parser_unexpected(parser, keyword);
	definition = map_get(&parser->definitions, name.data, name.len);
	if (!definition) {
		definition = pool_alloc(&parser->template->pool, sizeof(*definition));
		definition->name = name;
		map_put(&parser->definitions, name.data, name.len, definition);
	}
	return definition;
}

static struct definition parse_in_new_scope(struct parser *parser)
{
	struct scope scope = { 0 }, *outer = parser->scope;
	struct ast *body;

	parser->scope = &scope;
	scope_declare(&scope, str_of("$"));
	body = parse_list(parser);
	scope_unwind(&scope, NULL);
	parser->scope = outer;
	return (struct definition){ .name = str_of(""),
				    .body = body,
				    .slot_count = scope.slot_count };
}

static bool is_blank(const struct ast *body)
{
	for (const struct ast *ast = body ? body->child : NULL; ast; ast = ast->next)
		if (ast->kind != AST_TEXT || str_trim_space(ast->text).len)
			return false;
	return true;
}

/* A blank definition gives way to any other. */
static void parse_definition(struct parser *parser, struct definition *definition,
			     const char *keyword, uint32_t at)
{
	struct definition parsed;

	parser_descend(parser);
	parsed = parse_in_new_scope(parser);
	parser->depth--;
	expect_end(parser, keyword, at);
	parsed.name = definition->name;
	if (is_blank(definition->body))
		*definition = parsed;
	else if (!is_blank(parsed.body))
		parser_fail(parser, at, "template \"%.*s\" is defined twice", (int)parsed.name.len,
			    parsed.name.data);
}

static struct ast *parse_define(struct parser *parser, uint32_t at)
{
	struct definition *definition = parse_name(parser, "define");

	if (parser->depth > 0)
		parser_fail(parser, at, "define is allowed only at the top level");
	expect_close(parser, "define");
	parse_definition(parser, definition, "define", at);
	return NULL;
}

static struct ast *parse_call(struct parser *parser, bool is_block, uint32_t at)
{
	const char *keyword = is_block ? "block" : "template";
	struct ast *call = parser_new_ast(parser, AST_TEMPLATE, at);
	struct definition *definition = parse_name(parser, keyword);

	call->definition = definition;
	if (is_block || !parser_accept(parser, TOKEN_CLOSE))
		call->child = parser_pipeline(parser, keyword, TOKEN_CLOSE);
	if (is_block)
		parse_definition(parser, definition, keyword, at);
	return call;
}

static struct ast *parse_jump(struct parser *parser, enum ast_kind kind, const char *keyword,
			      uint32_t at)
{
	if (!parser->scope->loops)
		parser_fail(parser, at, "%s outside a range", keyword);
	expect_close(parser, keyword);
	return parser_new_ast(parser, kind, at);
}

/*
 * An action that only prints what executeTemplate gives is a `template` call, so the checks of an
 * env file still see each field and each name.
 */
static void print_in_place(const struct ast *pipeline)
{
	const struct ast *last = pipeline->child;

	while (last->next)
		last = last->next;
	if (pipeline->slot_count == 0 && last->child->kind == AST_FUNCTION &&
	    last->child->function == functions_execute)
		last->child->function = &function_execute_in_place;
}

/* NULL for a definition, which leaves nothing in its place. */
static struct ast *parse_statement(struct parser *parser, uint32_t at)
{
	static const struct {
		const char *keyword;
		enum ast_kind kind;
		struct ast *(*parse)(struct parser *, enum ast_kind, const char *, uint32_t);
	} statements[] = {
		{ "if", AST_IF, parse_control },          { "with", AST_WITH, parse_control },
		{ "range", AST_RANGE, parse_control },    { "break", AST_BREAK, parse_jump },
		{ "continue", AST_CONTINUE, parse_jump },
	};
	struct ast *action;

	for (size_t i = 0; i < ARRAY_LEN(statements); i++)
		if (accept_word(parser, statements[i].keyword))
			return statements[i].parse(parser, statements[i].kind,
						   statements[i].keyword, at);
	if (accept_word(parser, "define"))
		return parse_define(parser, at);
	if (accept_word(parser, "template"))
		return parse_call(parser, false, at);
	if (accept_word(parser, "block"))
		return parse_call(parser, true, at);
	action = parser_new_ast(parser, AST_ACTION, parser->token.at);
	action->child = parser_pipeline(parser, "an action", TOKEN_CLOSE);
	if (!parser->failed)
		print_in_place(action->child);
	return action;
}

static void keep_definitions(struct template *template, const struct map *definitions)
{
	AUTO_FREE void **sorted = map_values(definitions);

	template->definitions = (const void *)pool_copy(&template->pool, sorted,
							definitions->count * sizeof(*sorted));
	template->definition_count = definitions->count;
}

int template_build_tree(struct template *template, struct err *err)
{
	struct parser parser = {
		.template = template,
		.err = err,
		.lexer = lexer_start(template->source, template->options.left_delimiter,
				     template->options.right_delimiter),
	};

	parser_take(&parser);
	template->main = parse_in_new_scope(&parser);
	if (parser.token.kind != TOKEN_END)
		parser_unexpected(&parser, "a template with no open if, with or range");
	keep_definitions(template, &parser.definitions);
	map_clear(&parser.definitions, NULL);
	return parser.failed ? -1 : 0;
}
