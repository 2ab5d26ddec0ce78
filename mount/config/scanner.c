#include "mount/config/scanner.h"

#include "fs/template/str.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

static bool is_surrogate(uint32_t point)
{
	return point >= 0xd800 && point <= 0xdfff;
}

/* Gives back `high`, a surrogate, if the two are no pair. */
static uint32_t join_surrogates(uint32_t high, uint32_t low)
{
	if (high >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
		return high;
	return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

static int fail(const struct scanner *scanner, struct place place, const char *problem)
{
	return document_fail(scanner->document, place, scanner->err, "%s", problem);
}

static void advance(struct scanner *scanner, size_t len)
{
	for (; len; len--, scanner->at++) {
		if (*scanner->at == '\n')
			scanner->here = (struct place){ scanner->here.line + 1, 1 };
		else if (((unsigned char)*scanner->at & 0xc0) != 0x80)
			scanner->here.column++;
	}
}

static void take(struct scanner *scanner, size_t len)
{
	buf_add(&scanner->text, scanner->at, len);
	advance(scanner, len);
}

/* These two look at no byte past their answer, which keeps scanning linear whatever the libc. */
static size_t line_len(const struct scanner *scanner, const char *line)
{
	const char *at = line;

	while (at < scanner->end && *at != '\n')
		at++;
	return (size_t)(at - line);
}

static size_t blanks_len(const char *text)
{
	size_t len = 0;

	while (text[len] == ' ' || text[len] == '\t')
		len++;
	return len;
}

static size_t word_len(const char *text)
{
	size_t len = 0;

	while (isalnum((unsigned char)text[len]) || (text[len] && strchr("_-+.", text[len])))
		len++;
	return len;
}

static int skip_block_comment(struct scanner *scanner)
{
	struct place start = scanner->here;

	for (advance(scanner, 2); !str_after(scanner->at, "*/"); advance(scanner, 1))
		if (scanner->at == scanner->end)
			return fail(scanner, start, "this comment has no closing */");
	advance(scanner, 2);
	return 0;
}

static int skip_space(struct scanner *scanner)
{
	for (;;) {
		if (isspace((unsigned char)*scanner->at))
			advance(scanner, 1);
		else if (str_after(scanner->at, "\xc2\xa0")) /* pasted from a web page */
			advance(scanner, 2);
		else if (*scanner->at == '#' || str_after(scanner->at, "//"))
			advance(scanner, line_len(scanner, scanner->at));
		else if (!str_after(scanner->at, "/*"))
			return 0;
		else if (skip_block_comment(scanner) < 0)
			return -1;
	}
}

/* \uXXXX or \UXXXXXXXX. */
static bool read_code_point(struct scanner *scanner, uint32_t *point)
{
	size_t digits = str_after(scanner->at, "\\u") ? 4 : str_after(scanner->at, "\\U") ? 8 : 0;
	char hex[9] = "";

	for (size_t i = 0; i < digits; i++) {
		hex[i] = scanner->at[2 + i];
		if (!isxdigit((unsigned char)hex[i]))
			return false;
	}
	*point = (uint32_t)strtoul(hex, NULL, 16);
	advance(scanner, digits ? 2 + digits : 0);
	return digits > 0;
}

/* HCL 1's \xXX or \OOO. */
static bool read_byte(struct scanner *scanner)
{
	bool hex = scanner->at[1] == 'x';
	char digits[4] = "";
	size_t len = 3U - hex;

	memcpy(digits, scanner->at + 1 + hex, strnlen(scanner->at + 1 + hex, len));
	if (strspn(digits, hex ? "0123456789abcdefABCDEF" : "01234567") != len ||
	    (!hex && *digits > '3'))
		return false;
	buf_add_char(&scanner->text, (char)strtol(digits, NULL, hex ? 16 : 8));
	advance(scanner, 4);
	return true;
}

static int read_escape(struct scanner *scanner)
{
	static const char letters[] = "\"\\/abfnrtv", bytes[] = "\"\\/\a\b\f\n\r\t\v";
	const char *known = memchr(letters, scanner->at[1], sizeof(letters) - 1);
	struct place start = scanner->here;
	uint32_t point, low;

	if (known) {
		buf_add_char(&scanner->text, bytes[known - letters]);
		advance(scanner, 2);
		return 0;
	}
	if (scanner->hcl1 && read_byte(scanner))
		return 0;
	if (!read_code_point(scanner, &point))
		return fail(scanner, start, "unknown escape; for a backslash write \\\\");
	if (is_surrogate(point) && read_code_point(scanner, &low))
		point = join_surrogates(point, low);
	if (!rune_valid(point))
		return fail(scanner, start, "this escape is not a Unicode character");
	rune_append(&scanner->text, point);
	return 0;
}

static bool starts_call(const char *text)
{
	const char *name = str_after(text, "${");

	if (!name)
		return false;
	name += blanks_len(name);
	return word_len(name) && name[word_len(name)] == '(';
}

/* In HCL 1, quotes, backslashes and newlines mean nothing from ${ to its }. */
static int take_braces(struct scanner *scanner)
{
	struct place start = scanner->here;
	size_t depth = 1;

	for (take(scanner, 2); depth; take(scanner, 1)) {
		if (scanner->at == scanner->end)
			return fail(scanner, start, "this ${ has no closing }");
		if (*scanner->at == '{')
			depth++;
		else if (*scanner->at == '}')
			depth--;
	}
	return 0;
}

static int read_string(struct scanner *scanner)
{
	bool in_call = false; /* within "${f("x")}" a quote does not end the string */

	for (advance(scanner, 1); *scanner->at != '"' || in_call;) {
		if (scanner->at == scanner->end || *scanner->at == '\n')
			return fail(scanner, scanner->place,
				    "this string has no closing quote on its line");
		if (*scanner->at == '\\') {
			if (read_escape(scanner) < 0)
				return -1;
		} else if (scanner->hcl1 && !scanner->json && str_after(scanner->at, "${")) {
			if (take_braces(scanner) < 0)
				return -1;
		} else if (!scanner->hcl1 && *scanner->at == '$' && str_after(scanner->at, "$${")) {
			take(scanner, 3);
		} else {
			if (*scanner->at == '$' && !scanner->json && starts_call(scanner->at))
				in_call = true;
			else if (*scanner->at == '}')
				in_call = false;
			take(scanner, 1);
		}
	}
	advance(scanner, 1);
	return 0;
}

/* Returns the marker's line or NULL, and the least indent of the lines before it that have text. */
static const char *find_marker(const struct scanner *scanner, const char *marker, size_t marker_len,
			       size_t *indent)
{
	*indent = SIZE_MAX;
	for (const char *line = scanner->at; line < scanner->end;
	     line += line_len(scanner, line) + 1) {
		size_t blanks = blanks_len(line), len = line_len(scanner, line) - blanks;
		const char *text = line + blanks;

		if (len >= marker_len && memcmp(text, marker, marker_len) == 0 &&
		    marker_len + blanks_len(text + marker_len) == len)
			return line;
		if (len && blanks < *indent)
			*indent = blanks;
	}
	return NULL;
}

/*
 * HCL 1 strips the closing marker's indent, and only if every line starts with it. After a plain
 * <<, that indent is the end of the text.
 */
static void take_hcl1_lines(struct scanner *scanner, const char *last, bool flush)
{
	size_t indent = flush ? blanks_len(last) : 0;

	for (const char *line = scanner->at; line < last; line += line_len(scanner, line) + 1)
		if (strncmp(line, last, indent) != 0)
			indent = 0;
	scanner->indent = (unsigned)indent;
	while (scanner->at < last) {
		advance(scanner, indent);
		take(scanner, line_len(scanner, scanner->at) + 1);
	}
	buf_add(&scanner->text, last, flush ? 0 : blanks_len(last));
}

static void take_lines(struct scanner *scanner, const char *last, size_t indent)
{
	scanner->indent = (unsigned)indent;
	while (scanner->at < last) {
		/* As in HCL, a blank line keeps its blanks. */
		if (scanner->at[blanks_len(scanner->at)] != '\n')
			advance(scanner, indent);
		take(scanner, line_len(scanner, scanner->at) + 1);
	}
}

static int read_heredoc(struct scanner *scanner)
{
	bool flush = scanner->at[2] == '-';
	const char *marker = scanner->at + 2 + flush, *last;
	size_t marker_len = word_len(marker), indent;
	const char *newline = marker + marker_len + blanks_len(marker + marker_len);

	if (!marker_len || *newline != '\n')
		return fail(scanner, scanner->place,
			    "a heredoc starts with <<MARKER or <<-MARKER, and then a new line");
	advance(scanner, (size_t)(newline + 1 - scanner->at));
	last = find_marker(scanner, marker, marker_len, &indent);
	if (!last)
		return fail(scanner, scanner->place,
			    "this heredoc has no line with its closing marker alone");
	scanner->place = scanner->here;
	if (scanner->hcl1)
		take_hcl1_lines(scanner, last, flush);
	else
		take_lines(scanner, last, flush && indent != SIZE_MAX ? indent : 0);
	scanner->place.column = scanner->indent + 1;
	advance(scanner, line_len(scanner, last));
	return 0;
}

static int refuse_character(const struct scanner *scanner)
{
	const char *problem = "unexpected character; text needs double quotes";

	if (*scanner->at == '\'' || str_after(scanner->at, "“") || str_after(scanner->at, "”") ||
	    str_after(scanner->at, "‘"))
		problem = "strings go in plain double quotes";
	else if (*scanner->at == ';')
		problem = "unexpected semicolon; a new line ends an attribute";
	else if (*scanner->at && strchr("?*!&|<>%", *scanner->at))
		problem = "unexpected operator; leasefs does not evaluate HCL expressions";
	return fail(scanner, scanner->place, problem);
}

int scanner_next(struct scanner *scanner)
{
	if (skip_space(scanner) < 0)
		return -1;
	buf_truncate(&scanner->text, 0);
	scanner->place = scanner->here;
	scanner->indent = 0;
	if (scanner->at == scanner->end) {
		scanner->token = TOKEN_END;
	} else if (*scanner->at == '"') {
		scanner->token = TOKEN_STRING;
		return read_string(scanner);
	} else if (str_after(scanner->at, "<<")) {
		scanner->token = TOKEN_HEREDOC;
		return read_heredoc(scanner);
	} else if (word_len(scanner->at)) {
		scanner->token = TOKEN_WORD;
		take(scanner, word_len(scanner->at));
	} else if (*scanner->at && strchr("{}[]()=:,", *scanner->at)) {
		scanner->token = (unsigned char)*scanner->at;
		advance(scanner, 1);
	} else {
		return refuse_character(scanner);
	}
	return 0;
}
