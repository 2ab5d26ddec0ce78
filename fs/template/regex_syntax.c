/*
 * Go's syntax is nearly a subset of PCRE2's. This refuses the rest of PCRE2's, as Go does, and
 * rewrites the few forms that the two read differently.
 */
#include "fs/template/regex.h"

#include <ctype.h>
#include <string.h>

#define SPACES "\\t\\n\\f\\r "
#define NOT_SPACES "\\x00-\\x08\\x0b\\x0e-\\x1f\\x21-\\x{10ffff}"
#define LARGEST_REPEAT 1000

struct translator {
	const char *at, *end; /* a NUL follows the end */
	struct buf *out;
	const char *fault;
};

static void copy(struct translator *translator, size_t len)
{
	buf_add(translator->out, translator->at, len);
	translator->at += len;
}

static void rewrite(struct translator *translator, size_t len, const char *as)
{
	buf_add_str(translator->out, as);
	translator->at += len;
}

/* Copies up to and including `mark`, or else all that is left. */
static void copy_through(struct translator *translator, const char *mark)
{
	struct str rest = { translator->at, (size_t)(translator->end - translator->at) };
	struct str before, after;

	str_cut(rest, str_of(mark), &before, &after);
	copy(translator, rest.len - after.len);
}

static void translate_octal(struct translator *translator)
{
	size_t digits = strspn(translator->at + 1, "01234567");

	if (digits < 2 && translator->at[1] != '0') {
		translator->fault = "Go has no back-references";
		return;
	}
	rewrite(translator, 1, "\\o{");
	copy(translator, digits < 3 ? digits : 3);
	buf_add_char(translator->out, '}');
}

static void translate_escape(struct translator *translator, bool in_class)
{
	char letter = translator->at[1];

	if (letter == 's')
		rewrite(translator, 2, in_class ? SPACES : "[" SPACES "]");
	else if (letter == 'S')
		rewrite(translator, 2, in_class ? NOT_SPACES : "[^" SPACES "]");
	else if (letter == 'v')
		rewrite(translator, 2, "\\x0b");
	else if (isdigit((unsigned char)letter))
		translate_octal(translator);
	else if (letter == 'Q' && !in_class)
		copy_through(translator, "\\E");
	else if (str_has_byte("pPx", letter) && translator->at[2] == '{')
		copy_through(translator, "}");
	else if (str_has_byte("pP", letter) && translator->at[2])
		copy(translator, 3);
	else if (ispunct((unsigned char)letter) || str_has_byte(" afnrtxdDwW", letter) ||
		 (!in_class && str_has_byte("AbBz", letter)))
		copy(translator, 2);
	else
		translator->fault = "an escape that Go does not have";
}

static void translate_class(struct translator *translator)
{
	bool after_set = false;

	copy(translator, translator->at[1] == '^' ? 2 : 1);
	/* After [ these would make PCRE2 see a POSIX class, and ] is plain there. */
	if (str_has_byte("]:.=", *translator->at)) {
		buf_add_char(translator->out, '\\');
		copy(translator, 1);
	}
	while (translator->at < translator->end && *translator->at != ']' && !translator->fault) {
		const char *at = translator->at;
		const char *name = at[0] == '[' && at[1] == ':' ? at + 2 + (at[2] == '^') : NULL;
		bool is_posix =
			name && str_after(name + strspn(name, "abcdeghiklmnoprstuwx"), ":]");

		if (is_posix)
			copy_through(translator, ":]");
		else if (*at == '\\')
			translate_escape(translator, true);
		else if (*at == '[' || (*at == '-' && after_set))
			rewrite(translator, 1, *at == '[' ? "\\[" : "\\-");
		else
			copy(translator, 1);
		after_set = is_posix || (*at == '\\' && str_has_byte("dDsSwWpP", at[1]));
	}
}

static void translate_group(struct translator *translator)
{
	const char *at = translator->at;
	const char *name = str_after(at, "(?P<") ? at + 4 : str_after(at, "(?<");

	if (at[1] != '?' && at[1] != '*')
		copy(translator, 1);
	else if (name && !str_has_byte("=!*", *name))
		copy_through(translator, ">");
	else if (at[1] == '?' && str_has_byte(":)", at[2 + strspn(at + 2, "imsU-")]))
		copy(translator, 2);
	else
		translator->fault = "a kind of group that Go does not have, such as a look-around";
}

/* The length of the *, +, ? or {n,m} at `at`, or 0. */
static size_t repeat_len(struct translator *translator)
{
	const char *at = translator->at;

	if (*at != '{' || !isdigit((unsigned char)at[1]))
		return str_has_byte("*+?", *at);
	for (int bound = 0; bound < 2 && *at == (bound ? ',' : '{'); bound++) {
		size_t digits = strspn(++at, "0123456789");

		if (digits > 1 && *at == '0')
			return 0;
		if (digits && strtoul(at, NULL, 10) > LARGEST_REPEAT &&
		    str_has_byte(",}", at[digits]))
			translator->fault = "a repeat count above 1000";
		at += digits;
	}
	return *at == '}' ? (size_t)(at + 1 - translator->at) : 0;
}

/* The length of the ^, $, \b or the like at `at` if it is repeated, which PCRE2 allows a group. */
static size_t repeated_anchor_len(const char *at)
{
	size_t len = *at == '\\' && str_has_byte("AbBz", at[1]) ? 2 : str_has_byte("^$", *at);

	return len && str_has_byte("*+?{", at[len]) ? len : 0;
}

static void translate_next(struct translator *translator)
{
	size_t repeat = repeat_len(translator), anchor = repeated_anchor_len(translator->at);

	if (repeat) {
		copy(translator, repeat + (translator->at[repeat] == '?'));
		if (repeat_len(translator))
			translator->fault = "one repetition right after another";
	} else if (anchor) {
		buf_add_str(translator->out, "(?:");
		copy(translator, anchor);
		buf_add_char(translator->out, ')');
	} else if (*translator->at == '\\') {
		translate_escape(translator, false);
	} else if (*translator->at == '[') {
		translate_class(translator);
	} else if (*translator->at == '(') {
		translate_group(translator);
	} else if (*translator->at == '{') {
		rewrite(translator, 1, "\\{");
	} else {
		copy(translator, 1);
	}
}

const char *regex_translate(struct str pattern, struct buf *out)
{
	AUTO_FREE char *text = xmemdup(pattern.data, pattern.len);
	struct translator translator = { .at = text, .end = text + pattern.len, .out = out };

	while (translator.at < translator.end && !translator.fault)
		translate_next(&translator);
	return translator.fault;
}
