#include "fs/template/lexer.h"

#include "fs/template/unicode.h"

#include <ctype.h>

static char peek(const struct lexer *lexer, size_t ahead)
{
	size_t at = lexer->at + ahead;

	return (char)(at < lexer->source.len ? lexer->source.data[at] : '\0');
}

static struct str rest(const struct lexer *lexer)
{
	return str_from(lexer->source, lexer->at);
}

static bool is_space(char byte)
{
	return str_has_byte(" \t\r\n", byte);
}

static bool accept(struct lexer *lexer, const char *set)
{
	bool found = str_has_byte(set, peek(lexer, 0));

	lexer->at += found;
	return found;
}

static void accept_all(struct lexer *lexer, const char *set)
{
	while (accept(lexer, set))
		;
}

static bool accept_name(struct lexer *lexer)
{
	size_t start = lexer->at;

	for (size_t next = start;
	     next < lexer->source.len && rune_is_name_part(rune_next(lexer->source, &next));)
		lexer->at = next;
	return lexer->at > start;
}

static struct token token_from(const struct lexer *lexer, enum token_kind kind, size_t start)
{
	return (struct token){ .kind = kind,
			       .text = str_slice(lexer->source, start, lexer->at),
			       .at = (uint32_t)start };
}

static struct token refuse(size_t at, const char *why)
{
	return (struct token){ .kind = TOKEN_ERROR, .text = str_of(why), .at = (uint32_t)at };
}

/* Takes the right delimiter if it is next, and after " -" the white space that follows too. */
static bool accept_close(struct lexer *lexer)
{
	bool trim = is_space(peek(lexer, 0)) && peek(lexer, 1) == '-' &&
		    str_starts(str_from(rest(lexer), 2), lexer->right);

	if (!trim && !str_starts(rest(lexer), lexer->right))
		return false;
	lexer->at += lexer->right.len + (trim ? 2 : 0);
	if (trim)
		accept_all(lexer, " \t\r\n");
	lexer->in_action = false;
	return true;
}

static bool starts_with_trim_marker(struct str text)
{
	return text.len >= 2 && text.data[0] == '-' && is_space(text.data[1]);
}

static struct token lex_outside(struct lexer *lexer)
{
	while (lexer->at < lexer->source.len) {
		struct str text, after, comment;
		size_t start = lexer->at;

		str_cut(rest(lexer), lexer->left, &text, &after);
		lexer->action = lexer->at += text.len;
		while (starts_with_trim_marker(after) && text.len &&
		       is_space(text.data[text.len - 1]))
			text.len--;
		if (text.len)
			return (struct token){ .kind = TOKEN_TEXT,
					       .text = text,
					       .at = (uint32_t)start };
		lexer->at += lexer->left.len + (starts_with_trim_marker(after) ? 2 : 0);
		if (!str_starts(rest(lexer), str_of("/*"))) {
			lexer->in_action = true;
			return token_from(lexer, TOKEN_OPEN, lexer->action);
		}
		if (!str_cut(str_from(rest(lexer), 2), str_of("*/"), &comment, &after))
			return refuse(lexer->action, "unclosed comment");
		lexer->at += comment.len + 4;
		if (!accept_close(lexer))
			return refuse(lexer->at,
				      "a comment must end right at the closing delimiter");
	}
	return token_from(lexer, TOKEN_END, lexer->at);
}

static struct token lex_quoted(struct lexer *lexer)
{
	size_t start = lexer->at;
	char quote = peek(lexer, 0);

	for (lexer->at++; lexer->at < lexer->source.len; lexer->at++) {
		if (peek(lexer, 0) == quote) {
			lexer->at++;
			return token_from(lexer, quote == '\'' ? TOKEN_CHARACTER : TOKEN_STRING,
					  start);
		}
		if (quote == '`')
			continue;
		if (peek(lexer, 0) == '\\' && peek(lexer, 1))
			lexer->at++;
		if (peek(lexer, 0) == '\n')
			break;
	}
	return refuse(start, quote == '\'' ? "unterminated character constant"
					   : "unterminated quoted string");
}

static void accept_number(struct lexer *lexer)
{
	const char *digits = "0123456789_", *exponent = "eE";

	accept(lexer, "+-");
	if (accept(lexer, "0") && accept(lexer, "xX")) {
		digits = "0123456789abcdefABCDEF_";
		exponent = "pP";
	}
	accept_all(lexer, digits);
	if (accept(lexer, "."))
		accept_all(lexer, digits);
	if (accept(lexer, exponent))
		accept(lexer, "+-");
	/* The rest of it, and anything stuck to it for lexer_constant() to refuse. */
	accept_name(lexer);
}

static struct token lex_number(struct lexer *lexer)
{
	size_t start = lexer->at;

	accept_number(lexer);
	if (str_has_byte("+-", peek(lexer, 0)))
		accept_number(lexer);
	return token_from(lexer, TOKEN_NUMBER, start);
}

static struct token lex_name(struct lexer *lexer, enum token_kind kind)
{
	size_t start = lexer->at;

	lexer->at += kind != TOKEN_WORD;
	if (!accept_name(lexer) && kind == TOKEN_WORD)
		return refuse(start, "unexpected character in an action");
	if (lexer->at < lexer->source.len && !str_has_byte(" \t\r\n.,|:()", peek(lexer, 0)) &&
	    !str_starts(rest(lexer), lexer->right)) {
		start = lexer->at;
		rune_next(lexer->source, &lexer->at);
		return token_from(lexer, TOKEN_BAD_NAME, start);
	}
	if (kind == TOKEN_FIELD && lexer->at == start + 1)
		kind = TOKEN_DOT;
	return token_from(lexer, kind, start);
}

static struct token lex_inside(struct lexer *lexer)
{
	static const struct {
		const char *text;
		enum token_kind kind;
	} marks[] = {
		{ ":=", TOKEN_DECLARE }, { "=", TOKEN_ASSIGN },     { "|", TOKEN_PIPE },
		{ ",", TOKEN_COMMA },    { "(", TOKEN_LEFT_PAREN }, { ")", TOKEN_RIGHT_PAREN },
	};
	size_t start = lexer->at;
	char first = peek(lexer, 0);

	if (start == lexer->source.len)
		return refuse(lexer->action, "unclosed action");
	if (str_has_byte("\"'`", first))
		return lex_quoted(lexer);
	if (first == '$')
		return lex_name(lexer, TOKEN_VARIABLE);
	if (first == '.' && !isdigit((unsigned char)peek(lexer, 1)))
		return lex_name(lexer, TOKEN_FIELD);
	if (str_has_byte("+-.0123456789", first))
		return lex_number(lexer);
	for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
		if (first == marks[i].text[0] && str_starts(rest(lexer), str_of(marks[i].text))) {
			lexer->at += str_of(marks[i].text).len;
			return token_from(lexer, marks[i].kind, start);
		}
	}
	return lex_name(lexer, TOKEN_WORD);
}

struct lexer lexer_start(struct str source, const char *left, const char *right)
{
	return (struct lexer){ .source = source,
			       .left = str_of(left && *left ? left : "{{"),
			       .right = str_of(right && *right ? right : "}}") };
}

struct token lexer_next(struct lexer *lexer)
{
	size_t start = lexer->at;
	struct token token;

	if (!lexer->in_action)
		return lex_outside(lexer);
	for (;; lexer->at++) {
		size_t at = lexer->at;

		if (accept_close(lexer))
			return (struct token){ .kind = TOKEN_CLOSE,
					       .text = lexer->right,
					       .at = (uint32_t)at };
		if (!is_space(peek(lexer, 0)))
			break;
	}
	token = lex_inside(lexer);
	token.spaced = token.at > start;
	return token;
}
