/* Values to text: print and its kin, the escapers, and sprig's quoting. */
#include "fs/template/fn/types.h"
#include "fs/template/format.h"
#include "fs/template/functions.h"
#include "fs/template/unicode.h"

#include <ctype.h>

enum { PRINT_PLAIN, PRINT_LINE, PRINT_AS_ACTION };

/* Go's Nomad item is a struct, so print puts spaces around it. */
static bool counts_as_string(const struct value *value, int style)
{
	if (value_is_nil(value))
		return style == PRINT_AS_ACTION;
	return value->kind == KIND_STRING && value->type != &type_nomad_item;
}

static void print_all(struct run *run, struct buf *out, const struct arguments *args, int style)
{
	for (size_t i = 0; i < args->count && !run->failed; i++) {
		const struct value *value = &args->at[i];

		if (i > 0 && (style == PRINT_LINE || (!counts_as_string(value, style) &&
						      !counts_as_string(value - 1, style))))
			buf_add_char(out, ' ');
		if (style == PRINT_AS_ACTION)
			format_action(run, out, value);
		else
			format_value(run, out, &FORMAT_PLAIN, value);
	}
	if (style == PRINT_LINE)
		buf_add_char(out, '\n');
}

static struct value fn_print(struct run *run, const struct arguments *args)
{
	AUTO_BUF struct buf out = { 0 };

	print_all(run, &out, args, args->variant);
	return value_from_buf(run, &out);
}

static struct value fn_printf(struct run *run, const struct arguments *args)
{
	AUTO_BUF struct buf out = { 0 };

	format_printf(run, &out, args->at[0].str, &args->at[1], args->count - 1);
	return value_from_buf(run, &out);
}

/* Each is given one rune and its bytes. */
static void escape_html(struct buf *out, uint32_t rune, struct str bytes)
{
	static const char *const entities[] = {
		['\0'] = "\xef\xbf\xbd", ['"'] = "&#34;", ['\''] = "&#39;",
		['&'] = "&amp;",         ['<'] = "&lt;",  ['>'] = "&gt;"
	};

	str_append(out,
		   rune < ARRAY_LEN(entities) && entities[rune] ? str_of(entities[rune]) : bytes);
}

static void escape_js(struct buf *out, uint32_t rune, struct str bytes)
{
	if (str_has_byte("\\'\"", bytes.data[0]))
		buf_printf(out, "\\%c", bytes.data[0]);
	else if (str_has_byte("<>&=", bytes.data[0]) ||
		 (rune != 0x7f && !rune_is(RUNE_PRINTABLE, rune)))
		buf_printf(out, "\\u%04X", rune);
	else
		str_append(out, bytes);
}

static void escape_query(struct buf *out, uint32_t rune, struct str bytes)
{
	if (rune == ' ')
		buf_add_char(out, '+');
	else if (isalnum((unsigned char)bytes.data[0]) || str_has_byte("-_.~", bytes.data[0]))
		str_append(out, bytes);
	else
		for (size_t i = 0; i < bytes.len; i++)
			buf_printf(out, "%%%02X", (unsigned char)bytes.data[i]);
}

enum { ESCAPE_HTML, ESCAPE_JS, ESCAPE_QUERY };

static struct value fn_escape(struct run *run, const struct arguments *args)
{
	static void (*const escapers[])(struct buf *, uint32_t, struct str) = {
		[ESCAPE_HTML] = escape_html, [ESCAPE_JS] = escape_js, [ESCAPE_QUERY] = escape_query
	};
	AUTO_BUF struct buf plain = { 0 }, out = { 0 };

	for (size_t i = 0; i < args->count; i++)
		if (args->at[i].kind == KIND_NIL && run->template->options.error_on_missing_key)
			return run_fail(run, "argument %zu is nil", i + 1);
	print_all(run, &plain, args, PRINT_AS_ACTION);
	for (size_t at = 0; at < plain.len && run_fits(run, out.len) && run_work(run, 16);) {
		size_t start = at;
		uint32_t rune = rune_next(str_of_buf(&plain), &at);

		escapers[args->variant](&out, rune, str_slice(str_of_buf(&plain), start, at));
	}
	return value_from_buf(run, &out);
}

/* `variant` is the quote, or 0. */
static struct value fn_quote(struct run *run, const struct arguments *args)
{
	const char quote[] = { (char)args->variant, '\0' };
	AUTO_BUF struct buf out = { 0 };
	size_t printed = 0;

	for (size_t i = 0; i < args->count && run_fits(run, out.len); i++) {
		AUTO_BUF struct buf plain = { 0 };

		if (value_is_nil(&args->at[i]))
			continue;
		format_value(run, &plain, &FORMAT_PLAIN, &args->at[i]);
		buf_add_str(&out, printed++ ? " " : "");
		if (args->variant == '"') {
			format_quoted(&out, str_of_buf(&plain), '"', false);
		} else {
			buf_add_str(&out, quote);
			str_append(&out, str_of_buf(&plain));
			buf_add_str(&out, quote);
		}
	}
	return value_from_buf(run, &out);
}

static struct value fn_to_string(struct run *run, const struct arguments *args)
{
	return format_as_string(run, args->at[0]);
}

const struct function functions_print[] = {
	{ "print", "v*", fn_print, PRINT_PLAIN, 0 },
	{ "println", "v*", fn_print, PRINT_LINE, 0 },
	{ "printf", "sv*", fn_printf, 0, 0 },
	{ "html", "v*", fn_escape, ESCAPE_HTML, 0 },
	{ "js", "v*", fn_escape, ESCAPE_JS, 0 },
	{ "urlquery", "v*", fn_escape, ESCAPE_QUERY, 0 },
	{ "sprig_quote", "v*", fn_quote, '"', 0 },
	{ "sprig_squote", "v*", fn_quote, '\'', 0 },
	{ "sprig_cat", "v*", fn_quote, 0, 0 },
	{ "sprig_toString", "v", fn_to_string, 0, FUNCTION_SELECTS },
	{ 0 },
};
