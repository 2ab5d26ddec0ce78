#include "mount/config/syntax.h"

#include "backend/base/limits.h"
#include "backend/base/text.h"
#include "mount/config/encoding.h"
#include "mount/config/scanner.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct parser {
	struct scanner scanner;
	struct document *document;
	unsigned depth;
};

static int parse_value(struct parser *parser, struct item *item);
static int parse_members(struct parser *parser, struct item *object, int closer);

int document_fail(const struct document *document, struct place place, struct err *err,
		  const char *format, ...)
{
	char problem[sizeof(err->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(problem, sizeof(problem), format, args);
	va_end(args);
	return err_set(err, "%s:%u:%u: %s", document->name, place.line, place.column, problem);
}

static int fail(const struct parser *parser, struct place place, const char *problem)
{
	return document_fail(parser->document, place, parser->scanner.err, "%s", problem);
}

static int fail_here(const struct parser *parser, const char *problem)
{
	return fail(parser, parser->scanner.place, problem);
}

static int next(struct parser *parser)
{
	return scanner_next(&parser->scanner);
}

static struct item *new_item(struct parser *parser)
{
	return pool_alloc(&parser->document->memory, sizeof(struct item));
}

static const char *copy_text(struct parser *parser)
{
	const struct buf *text = &parser->scanner.text;

	return pool_copy(&parser->document->memory, buf_str(text), text->len);
}

static int descend(struct parser *parser)
{
	if (++parser->depth <= LIMIT_NESTING)
		return 0;
	return document_fail(parser->document, parser->scanner.place, parser->scanner.err,
			     "nested deeper than the limit of %d", LIMIT_NESTING);
}

static const char *after_digits(const char *text)
{
	if (!isdigit((unsigned char)*text))
		return NULL;
	while (isdigit((unsigned char)*text))
		text++;
	return text;
}

static bool is_number(const char *text)
{
	text = after_digits(text + (*text == '-'));
	if (text && *text == '.')
		text = after_digits(text + 1);
	if (text && (*text == 'e' || *text == 'E'))
		text = after_digits(text + 1 + (text[1] == '+' || text[1] == '-'));
	return text && !*text;
}

static int take_scalar(struct parser *parser, struct item *item, enum item_kind kind)
{
	item->kind = kind;
	item->text = copy_text(parser);
	item->len = (unsigned)parser->scanner.text.len;
	item->indent = parser->scanner.indent & 0xffffff;
	return next(parser);
}

static int parse_call(struct parser *parser, struct item *item)
{
	if (!streq(item->text, "file"))
		return fail(parser, item->place, "the only HCL function here is file(\"PATH\")");
	if (next(parser) < 0)
		return -1;
	if (parser->scanner.token != TOKEN_STRING)
		return fail_here(parser, "file() takes one quoted path");
	if (take_scalar(parser, item, ITEM_FILE) < 0)
		return -1;
	return parser->scanner.token == ')' ? next(parser) : fail_here(parser, "expected )");
}

static int parse_word(struct parser *parser, struct item *item)
{
	const char *word = buf_str(&parser->scanner.text);

	if (streq(word, "true") || streq(word, "false"))
		return take_scalar(parser, item, ITEM_BOOL);
	if (streq(word, "null"))
		return take_scalar(parser, item, ITEM_NULL);
	if (is_number(word))
		return take_scalar(parser, item, ITEM_NUMBER);
	if (str_after(word, "var.") || str_after(word, "local."))
		return fail_here(parser, "a Nomad job's variables do not exist here; write the "
					 "value, or set NAME in `env` and write \"${NAME}\"");
	if (take_scalar(parser, item, ITEM_STRING) == 0 && parser->scanner.token == '(')
		return parse_call(parser, item);
	return fail(parser, item->place, "expected a value; a string needs double quotes");
}

static int parse_list(struct parser *parser, struct item *list)
{
	struct item **tail = &list->first;

	list->kind = ITEM_LIST;
	if (descend(parser) < 0 || next(parser) < 0)
		return -1;
	while (parser->scanner.token != ']') {
		struct item *element = *tail = new_item(parser);

		if (parser->scanner.token == TOKEN_END)
			return fail(parser, list->place, "this [ has no closing ]");
		tail = &element->next;
		element->name = list->name;
		element->name_place = parser->scanner.place;
		if (parse_value(parser, element) < 0)
			return -1;
		if (parser->scanner.token == ']' || parser->scanner.token == TOKEN_END)
			continue;
		if (parser->scanner.token != ',')
			return fail_here(parser, "expected a comma or ]");
		if (next(parser) < 0)
			return -1;
	}
	parser->depth--;
	return next(parser);
}

static int parse_braces(struct parser *parser, struct item *object, enum item_kind kind)
{
	object->kind = kind;
	object->place = parser->scanner.place;
	if (descend(parser) < 0 || next(parser) < 0 || parse_members(parser, object, '}') < 0)
		return -1;
	parser->depth--;
	return next(parser);
}

static int parse_value(struct parser *parser, struct item *item)
{
	item->place = parser->scanner.place;
	switch (parser->scanner.token) {
	case TOKEN_WORD:
		return parse_word(parser, item);
	case TOKEN_STRING:
		return take_scalar(parser, item, ITEM_STRING);
	case TOKEN_HEREDOC:
		return take_scalar(parser, item, ITEM_HEREDOC);
	case '[':
		return parse_list(parser, item);
	case '{':
		return parse_braces(parser, item, ITEM_MAP);
	default:
		return fail_here(parser, "expected a value");
	}
}

static bool at_name(const struct parser *parser)
{
	return parser->scanner.token == TOKEN_STRING ||
	       (parser->scanner.token == TOKEN_WORD && !parser->scanner.json);
}

static int parse_name(struct parser *parser, struct item *item)
{
	const struct buf *text = &parser->scanner.text;

	if (!at_name(parser))
		return fail_here(parser, parser->scanner.json ? "expected a name in double quotes"
							      : "expected an attribute or a block");
	if (strlen(buf_str(text)) != text->len || !text_is_utf8(text->data, text->len))
		return fail_here(parser, "a name must be UTF-8, without NUL");
	item->name = copy_text(parser);
	item->name_place = parser->scanner.place;
	return next(parser);
}

/* What follows a block's type: labels on the same line, and the body. */
static int parse_block(struct parser *parser, struct item *block)
{
	if (parser->scanner.token == '{')
		return parse_braces(parser, block, ITEM_BODY);
	if (!at_name(parser) || parser->scanner.place.line != block->name_place.line)
		return fail(parser, block->name_place, "expected = or { after this name");
	block->kind = ITEM_LABELS;
	block->place = parser->scanner.place;
	block->first = new_item(parser);
	if (descend(parser) < 0 || parse_name(parser, block->first) < 0 ||
	    parse_block(parser, block->first) < 0)
		return -1;
	parser->depth--;
	return 0;
}

static int parse_member(struct parser *parser, struct item *member)
{
	const struct scanner *scanner = &parser->scanner;

	if (parse_name(parser, member) < 0)
		return -1;
	if (scanner->token == ':' || (scanner->token == '=' && !scanner->json))
		return next(parser) < 0 ? -1 : parse_value(parser, member);
	return scanner->json ? fail_here(parser, "expected a colon") : parse_block(parser, member);
}

/* Stops at `closer`. HCL needs nothing between members, so `{ a = 1 b = 2 }` is two. */
static int parse_members(struct parser *parser, struct item *object, int closer)
{
	const struct scanner *scanner = &parser->scanner;

	for (struct item **tail = &object->first; scanner->token != closer; tail = &(*tail)->next) {
		if (scanner->token == TOKEN_END)
			return fail(parser, object->place, "this { has no closing }");
		if (scanner->token == '}')
			return fail_here(parser, "this } closes nothing");
		*tail = new_item(parser);
		if (parse_member(parser, *tail) < 0)
			return -1;
		if (scanner->json && scanner->token != ',' && scanner->token != closer &&
		    scanner->token != TOKEN_END)
			return fail_here(parser, "expected a comma or }");
		if (scanner->token == ',' && next(parser) < 0)
			return -1;
	}
	return 0;
}

static int parse_root(struct parser *parser)
{
	struct item *root = parser->document->root = new_item(parser);

	*root = (struct item){
		.name = "", .kind = ITEM_BODY, .name_place = { 1, 1 }, .place = { 1, 1 }
	};
	if (next(parser) < 0)
		return -1;
	if (parser->scanner.token != '{')
		return parse_members(parser, root, TOKEN_END);
	parser->scanner.json = true;
	if (parse_braces(parser, root, ITEM_BODY) < 0)
		return -1;
	return parser->scanner.token == TOKEN_END ? 0 : fail_here(parser, "text after the last }");
}

static struct document *parse(const char *name, const char *text, size_t len, bool hcl1,
			      struct err *err)
{
	struct document *document = NEW(struct document);
	AUTO_BUF struct buf clean = { 0 }, printable = { 0 };
	struct parser parser = { .document = document };
	bool decoded = encoding_normalise(text, len, &clean);
	int result;

	text_add_printable(&printable, name);
	document->name = buf_take(&printable);
	parser.scanner = (struct scanner){ .document = document,
					   .err = err,
					   .at = buf_str(&clean),
					   .end = buf_str(&clean) + clean.len,
					   .here = { 1, 1 },
					   .hcl1 = hcl1 };
	result = decoded ? parse_root(&parser)
			 : fail(&parser, parser.scanner.here,
				"broken UTF-16; save the file as UTF-8");
	buf_free(&parser.scanner.text);
	if (result == 0)
		return document;
	document_free(document);
	return NULL;
}

struct document *document_parse(const char *name, const char *text, size_t len, struct err *err)
{
	return parse(name, text, len, false, err);
}

struct document *document_parse_hcl1(const char *name, const char *text, size_t len,
				     struct err *err)
{
	return parse(name, text, len, true, err);
}

void document_free(struct document *document)
{
	if (!document)
		return;
	pool_free(&document->memory);
	free(document->name);
	free(document);
}

void document_cleanup(struct document **document)
{
	document_free(*document);
}

bool item_is_object(const struct item *item)
{
	return item->kind >= ITEM_MAP;
}

bool item_is_string(const struct item *item)
{
	return item->kind == ITEM_STRING || item->kind == ITEM_HEREDOC;
}

bool item_is_ignored(const struct item *member)
{
	return member->kind == ITEM_NULL || streq(member->name, "//");
}

const struct item *item_find(const struct item *object, const char *name)
{
	for (const struct item *member = object->first; member; member = member->next)
		if (member->kind != ITEM_NULL && streq(member->name, name))
			return member;
	return NULL;
}
