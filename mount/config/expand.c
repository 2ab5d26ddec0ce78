/* ${NAME} and its escapes. The rest of HCL's template language is refused, never passed on. */
#include "mount/config/reader.h"

#include <ctype.h>
#include <string.h>

struct expansion {
	struct reader *reader;
	const struct item *item;
	bool keep_unknown;
	const char *left, *right; /* a template's delimiters, or NULL */
	bool in_action;
	struct buf *out;
};

static struct place place_of(const struct item *item, const char *at)
{
	struct place place = item->place;

	place.column += item->kind == ITEM_STRING;
	for (const char *byte = item->text; byte < at; byte++) {
		if (*byte == '\n' && item->kind == ITEM_HEREDOC)
			place = (struct place){ place.line + 1, item->place.column };
		else if (item->kind == ITEM_STRING && *byte && strchr("\"\\\n\r\t", *byte))
			place.column += 2;
		else if (((unsigned char)*byte & 0xc0) != 0x80)
			place.column++;
	}
	return place;
}

static int fail(const struct expansion *expansion, const char *at, const char *problem)
{
	return reader_fail(expansion->reader, place_of(expansion->item, at), "%s", problem);
}

static const char *skip_blanks(const char *at)
{
	while (*at == ' ' || *at == '\t')
		at++;
	return at;
}

static const char *skip_name(const char *at)
{
	if (!isalpha((unsigned char)*at) && *at != '_')
		return at;
	while (isalnum((unsigned char)*at) || *at == '_' || *at == '.' || *at == '-')
		at++;
	return at;
}

/* Any other %{ is text, as in a web server's log format. */
static bool is_directive(const char *at)
{
	static const char *const keywords[] = { "if", "else", "endif", "for", "endfor" };
	const char *word = skip_blanks(at + 2 + (at[2] == '~'));

	for (size_t i = 0; i < ARRAY_LEN(keywords); i++)
		if (str_after(word, keywords[i]) == skip_name(word))
			return true;
	return false;
}

static const json_t *look_up(const struct expansion *expansion, const char *name, size_t len)
{
	const json_t *value = json_object_getn(expansion->reader->env, name, len);

	if (json_is_string(value))
		return value;
	if (expansion->left && !expansion->in_action)
		return NULL;
	return json_object_getn(expansion->reader->inherited, name, len);
}

/* Handles the ${ at `*at`, and moves past what it used. */
static int substitute(struct expansion *expansion, const char **at)
{
	const char *name = skip_blanks(*at + 2), *name_end = skip_name(name);
	const char *brace = skip_blanks(name_end);
	size_t len = (size_t)(name_end - name);
	bool is_name = len && *brace == '}';
	const json_t *value = is_name ? look_up(expansion, name, len) : NULL;

	if (value) {
		*at = brace + 1;
		buf_add(expansion->out, json_string_value(value), json_string_length(value));
		return reader_grow(expansion->reader, expansion->item, json_string_length(value));
	}
	if (str_after(name, "var.") || str_after(name, "local."))
		return fail(expansion, *at,
			    "a Nomad job's variables do not exist here; write the value, or set "
			    "this name, dot and all, in the task's `env` block");
	if ((len && *name_end == '(') || (!is_name && !expansion->keep_unknown))
		return fail(expansion, *at,
			    "only ${NAME} is evaluated; for these characters as text write $${");
	if (!expansion->keep_unknown)
		return reader_fail(expansion->reader, place_of(expansion->item, *at),
				   "${%.*s} is not set; a task sets it in its `env` block, and $${ "
				   "gives these characters as text",
				   len < 64 ? (int)len : 64, name);
	buf_add_str(expansion->out, "${");
	*at += 2;
	return 0;
}

static void copy_text(struct expansion *expansion, const char **at)
{
	const char *delimiter = expansion->in_action ? expansion->right : expansion->left;
	const char *after = delimiter && **at == *delimiter ? str_after(*at, delimiter) : NULL;
	size_t len = after ? (size_t)(after - *at) : 1;

	expansion->in_action ^= after != NULL;
	buf_add(expansion->out, *at, len);
	*at += len;
}

static int expand(struct expansion *expansion, size_t start)
{
	const struct item *item = expansion->item;

	if (item->kind == ITEM_FILE)
		return reader_fail(expansion->reader, item->place,
				   "file() can only give a template's data");
	if (item->kind == ITEM_NULL || item->kind > ITEM_FILE)
		return reader_expected(expansion->reader, item, "a string") ? 0 : -1;
	for (const char *at = item->text + start; at < item->text + item->len;) {
		bool is_sign = *at == '$' || *at == '%';

		if (is_sign && at[1] == *at && at[2] == '{') {
			buf_add(expansion->out, at + 1, 2);
			at += 3;
		} else if (*at == '%' && at[1] == '{' && is_directive(at)) {
			return fail(expansion, at,
				    "HCL's %{…} directives are not evaluated; use a template's "
				    "{{ if }} or {{ range }}, or write %%{ for text");
		} else if (*at != '$' || at[1] != '{') {
			copy_text(expansion, &at);
		} else if (substitute(expansion, &at) < 0) {
			return -1;
		}
	}
	return 0;
}

int expand_strict(struct reader *reader, const struct item *item, size_t start, struct buf *out)
{
	return expand(&(struct expansion){ .reader = reader, .item = item, .out = out }, start);
}

int expand_known(struct reader *reader, const struct item *item, struct buf *out)
{
	return expand_template(reader, item, NULL, NULL, out);
}

int expand_template(struct reader *reader, const struct item *item, const char *left,
		    const char *right, struct buf *out)
{
	return expand(&(struct expansion){ reader, item, true, left, right, false, out }, 0);
}

void config_escape(struct buf *out, const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		if ((text[i] == '$' || text[i] == '%') && i + 1 < len && text[i + 1] == '{')
			buf_add_char(out, text[i]);
		buf_add_char(out, text[i]);
	}
}
