/* Cuts a template into tokens. A lexer owns nothing, so a copy of it is a way to look ahead. */
#pragma once

#include "fs/template/tree.h"

enum token_kind {
	TOKEN_ERROR, /* its text is the message */
	TOKEN_END,
	TOKEN_TEXT,
	TOKEN_OPEN, /* the delimiters; comments yield no token */
	TOKEN_CLOSE,
	TOKEN_WORD,
	TOKEN_FIELD,
	TOKEN_VARIABLE,
	TOKEN_DOT,
	TOKEN_NUMBER,
	TOKEN_CHARACTER,
	TOKEN_STRING,
	TOKEN_DECLARE,
	TOKEN_ASSIGN,
	TOKEN_PIPE,
	TOKEN_COMMA,
	TOKEN_LEFT_PAREN,
	TOKEN_RIGHT_PAREN,
	TOKEN_BAD_NAME, /* the character that wrongly continues a name, as in .user-name */
};

struct token {
	enum token_kind kind;
	struct str text;
	uint32_t at;
	bool spaced; /* white space comes before it */
};

struct lexer {
	struct str source, left, right;
	size_t at;
	size_t action; /* where the current one opened */
	bool in_action;
};

/* A delimiter that is NULL or empty is the usual one. */
struct lexer lexer_start(struct str source, const char *left, const char *right);
struct token lexer_next(struct lexer *lexer);

/* The value of a number, character or string token. Returns what is wrong with it, or NULL. */
const char *lexer_constant(const struct token *token, struct pool *pool, struct value *value);
