/*
 * Shared by the two halves of the parser: parser.c reads statements, parse_pipeline.c what is in
 * them. After the first error every token is TOKEN_END, so each level simply runs out.
 */
#pragma once

#include "fs/template/lexer.h"

struct declaration {
	struct str name;
	uint32_t slot;
	struct declaration *previous; /* in the order of declaring */
	struct declaration *shadowed; /* the one that had this name */
};

/* The variables of one definition. Names become slots here, so a run never searches for one. */
struct scope {
	struct map names;
	struct declaration *newest;
	uint32_t slot_count;
	unsigned loops;
};

struct parser {
	struct template *template;
	struct err *err;
	bool failed;
	struct lexer lexer;
	struct token token; /* the next one */
	unsigned depth;
	struct scope *scope;
	struct map definitions;
};

void parser_fail(struct parser *parser, size_t at, const char *format, ...) PRINTF(3, 4);
void parser_unexpected(struct parser *parser, const char *where);
/* Returns the next token, and moves past it. */
struct token parser_take(struct parser *parser);
/* The same if it is of this kind; otherwise false. */
bool parser_accept(struct parser *parser, enum token_kind kind);
struct ast *parser_new_ast(struct parser *parser, enum ast_kind kind, uint32_t at);
/* One level deeper, failing past the limit. The caller decrements `depth`. */
void parser_descend(struct parser *parser);

/* Returns the new variable's slot. */
uint32_t scope_declare(struct scope *scope, struct str name);
/* Forgets the variables declared after `kept`. */
void scope_unwind(struct scope *scope, const struct declaration *kept);

/* Takes a string, number or character. */
struct ast *parser_constant(struct parser *parser);
/* Takes a pipeline and the `end` that closes it. `where` is "range", "if" and so on. */
struct ast *parser_pipeline(struct parser *parser, const char *where, enum token_kind end);
