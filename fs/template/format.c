#include "fs/template/format.h"

#include "backend/base/text.h"

#include <sys/param.h>

#define BYTES_SHOWN 200

struct printer {
	struct run *run;
	struct buf *out;
	const struct format *format;
};

static void print(const struct printer *printer, const struct value *value, unsigned depth);

void format_complain(struct run *run, struct buf *out, const char *marker, const char *mistake)
{
	if (run->template->options.error_on_missing_key)
		run_fail(run, "a mistake in the format: %s", mistake);
	buf_add_str(out, marker);
}

static void print_bad_verb(const struct printer *printer, const struct value *value)
{
	AUTO_FREE char *mistake =
		xasprintf("a verb does not suit %s; %%v suits any value", value_noun(value));
	struct format plain = *printer->format;

	plain.verb = 'v';
	format_complain(printer->run, printer->out, "%!", mistake);
	rune_append(printer->out, printer->format->verb);
	buf_printf(printer->out, "(%s", value->type->name);
	if (!value_is_nil(value)) {
		buf_add_char(printer->out, '=');
		format_value(printer->run, printer->out, &plain, value);
	}
	buf_add_char(printer->out, ')');
}

static void print_separator(const struct printer *printer, size_t index)
{
	if (index > 0)
		buf_add_str(printer->out, printer->format->go_syntax ? ", " : " ");
}

static void print_map(const struct printer *printer, const struct value *map, unsigned depth)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(map->dict);

	for (size_t i = 0; entries[i] && !printer->run->failed; i++) {
		print_separator(printer, i);
		print(printer, &entries[i]->key, depth + 1);
		buf_add_char(printer->out, ':');
		print(printer, &entries[i]->value, depth + 1);
	}
}

static void print_items(const struct printer *printer, const struct value *value, unsigned depth)
{
	bool named = value->kind == KIND_STRUCT &&
		     (printer->format->field_names || printer->format->go_syntax);

	for (size_t i = 0; i < value_len(value) && !printer->run->failed; i++) {
		print_separator(printer, i);
		if (named)
			buf_printf(printer->out, "%s:", value->type->fields[i]);
		print(printer, &value->items[i], depth + 1);
	}
}

static void print_container(const struct printer *printer, const struct value *value,
			    unsigned depth)
{
	bool go_syntax = printer->format->go_syntax, is_pointer = value->type->name[0] == '*';
	bool braces = go_syntax || value->kind == KIND_STRUCT;
	struct buf *out = printer->out;

	if (value->kind != KIND_MAP && !value->items && braces) {
		if (go_syntax)
			buf_printf(out, is_pointer ? "(%s)(nil)" : "%s(nil)", value->type->name);
		else
			format_padded(out, printer->format, str_of("<nil>"));
		return;
	}
	if (is_pointer && depth == 0)
		buf_add_char(out, '&');
	if (go_syntax)
		buf_add_str(out, value->type->name + is_pointer);
	buf_add_str(out, braces ? "{" : value->kind == KIND_MAP ? "map[" : "[");
	if (value->kind == KIND_MAP)
		print_map(printer, value, depth);
	else
		print_items(printer, value, depth);
	buf_add_char(out, braces ? '}' : ']');
}

static bool print_description(const struct printer *printer, const struct value *value)
{
	AUTO_BUF struct buf text = { 0 };
	struct value string;

	if (!value->type->describe || printer->format->go_syntax ||
	    (value->kind == KIND_STRUCT && !value->items))
		return false;
	value->type->describe(&text, value);
	string = value_str(str_of_buf(&text));
	return format_scalar(printer->out, printer->format, &string);
}

static void print(const struct printer *printer, const struct value *value, unsigned depth)
{
	const struct format *format = printer->format;
	struct run *run = printer->run;

	/* Either can take long and yet print little. */
	run_work(run, value_len(value) + (size_t)abs(format->precision));
	if (!run_visit(run, depth) || !run_fits(run, printer->out->len) ||
	    print_description(printer, value))
		return;
	if (value->kind == KIND_LOOP)
		run_fail(run, "a loop cannot be printed; range over it");
	else if (value_is_container(value))
		print_container(printer, value, depth);
	else if (value_is_nil(value) && depth > 0)
		buf_add_str(printer->out, format->go_syntax ? "interface {}(nil)" : "<nil>");
	else if (value_is_nil(value) && format->verb == 'v')
		format_padded(printer->out, format, str_of("<nil>"));
	else if (!format_scalar(printer->out, format, value))
		print_bad_verb(printer, value);
}

void format_value(struct run *run, struct buf *out, const struct format *format,
		  const struct value *value)
{
	struct printer printer = { run, out, format };
	struct format as_string = *format;
	struct value name;

	if (format->verb != 'T') {
		print(&printer, value, 0);
		return;
	}
	name = value_str(str_of(value->type->name));
	as_string.verb = 's';
	if (value_is_nil(value))
		as_string.precision = -1;
	format_scalar(out, &as_string, &name);
}

void format_action(struct run *run, struct buf *out, const struct value *value)
{
	struct printer printer = { run, out, &FORMAT_PLAIN };
	const struct dict *dict = value->kind == KIND_ABSENT ? value->sought_in : NULL;

	if (!value_is_nil(value))
		print(&printer, value, value->kind == KIND_STRUCT);
	else if (!dict || !dict->of_strings)
		buf_add_str(out, "<no value>");
}

struct value format_as_string(struct run *run, struct value value)
{
	AUTO_BUF struct buf text = { 0 };
	struct value string;

	if (value.kind == KIND_STRING) {
		value.type = &type_string;
		return value;
	}
	if (value.kind == KIND_NIL && run->template->options.error_on_missing_key)
		run_fail(run, "the value is nil");
	if (!run_present(run, &value))
		return VALUE_UNKNOWN;
	format_value(run, &text, &FORMAT_PLAIN, &value);
	string = value_made_from(value_from_buf(run, &text), &value, 1);
	string.unset = value.unset;
	return string;
}

struct value format_as_strings(struct run *run, const struct value *value)
{
	const struct value *items = value->kind == KIND_LIST ? value->items : value;
	size_t count = value->kind == KIND_LIST ? value_len(value) : 1, kept = 0;
	struct value list = value_list(run, &type_strings, count);

	for (size_t i = 0; i < count && !run->failed; i++)
		if (!value_is_nil(&items[i]))
			list.items[kept++] = format_as_string(run, items[i]);
	list.count = kept;
	if (run->failed)
		return VALUE_UNKNOWN;
	return value->type == &type_strings && !value->items ? *value : list;
}

const char *format_shown(struct run *run, const struct value *string)
{
	AUTO_FREE char *text = xmemdup(string->str.data, MIN(string->str.len, BYTES_SHOWN));
	AUTO_BUF struct buf shown = { 0 };

	text_add_printable(&shown, string->public ? text : "(text that may hold a secret)");
	return pool_copy(&run->pool, shown.data, shown.len);
}
