/* toTOML, in the layout of Go's BurntSushi/toml. */
#include "fs/template/calendar.h"
#include "fs/template/fn/types.h"
#include "fs/template/format.h"
#include "fs/template/number.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

struct encoder {
	struct run *run;
	struct buf out;
	struct buf path; /* the current table's name */
};

static void add_string(struct buf *out, struct str text)
{
	static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";

	buf_add_char(out, '"');
	for (size_t at = 0; at < text.len && out->len <= LIMIT_FILE_BYTES; at++) {
		char byte = text.data[at];

		if (str_has_byte(special, byte))
			buf_printf(out, "\\%c", letters[strchr(special, byte) - special]);
		else if ((unsigned char)byte < ' ' || byte == 0x7f)
			buf_printf(out, "\\u%04x", (unsigned)byte);
		else
			buf_add_char(out, byte);
	}
	buf_add_char(out, '"');
}

static void add_key(struct buf *out, struct str key)
{
	bool bare = key.len;

	for (size_t at = 0; bare && at < key.len; at++)
		bare = isalnum((unsigned char)key.data[at]) || str_has_byte("_-", key.data[at]);
	(bare ? str_append : add_string)(out, key);
}

static void add_float(struct buf *out, double real)
{
	if (isfinite(real))
		number_format_float(out, real, 'f', -1);
	else
		buf_printf(out, "%s%s", real < 0 ? "-" : "", isnan(real) ? "nan" : "inf");
	buf_add_str(out, isfinite(real) && real == trunc(real) ? ".0" : "");
}

static bool is_table(const struct value *value)
{
	return value->kind == KIND_MAP || (value->kind == KIND_STRUCT && value->items);
}

/* Whether it is written under a header: a table, or a list of nothing else. */
static bool is_section(struct run *run, const struct value *value)
{
	size_t tables = 0;

	while (value->kind == KIND_LIST && tables < value_len(value) &&
	       is_table(&value->items[tables]) && run_work(run, 1))
		tables++;
	return is_table(value) || (tables > 0 && tables == value_len(value));
}

/* Writes a member of a table; `first` if no other was. */
typedef void member_writer(struct encoder *encoder, struct str key, const struct value *value,
			   unsigned depth, bool first);

/* Sections come last, and nil is left out. */
static void write_members(struct encoder *encoder, const struct value *table, unsigned depth,
			  member_writer *write)
{
	AUTO_FREE struct dict_entry **entries =
		table->kind == KIND_MAP ? dict_entries(table->dict) : NULL;
	struct run *run = encoder->run;
	size_t written = 0;

	for (int sections = 0; sections <= 1; sections++)
		for (size_t i = 0; i < value_len(table) && run_visit(run, depth + 1); i++) {
			const struct value *value = entries ? &entries[i]->value : &table->items[i];

			if (!value_is_nothing(value) && is_section(run, value) == sections &&
			    run_fits(run, encoder->out.len))
				write(encoder,
				      entries ? entries[i]->key.str
					      : str_of(table->type->fields[i]),
				      value, depth + 1, written++ == 0);
		}
}

static member_writer write_pair;

static void write_inline(struct encoder *encoder, struct value value, unsigned depth)
{
	struct buf *out = &encoder->out;

	if (!run_visit(encoder->run, depth) || !run_fits(encoder->run, out->len))
		return;
	if (value.type == &type_number && !value_to_number(&value, &value)) {
		run_fail(encoder->run, "a number is out of range");
	} else if (is_table(&value)) {
		buf_add_char(out, '{');
		write_members(encoder, &value, depth, write_pair);
		buf_add_char(out, '}');
	} else if (value.kind == KIND_LIST) {
		buf_add_char(out, '[');
		for (size_t i = 0; i < value_len(&value) && !encoder->run->failed; i++) {
			buf_add_str(out, i ? ", " : "");
			write_inline(encoder, value.items[i], depth + 1);
		}
		buf_add_char(out, ']');
	} else if (value.type == &type_time) {
		calendar_format(out, value.integer, str_of(LAYOUT_RFC3339_NANO));
	} else if (value.kind == KIND_STRING) {
		add_string(out, value.str);
	} else if (value.kind == KIND_FLOAT) {
		add_float(out, value.real);
	} else if (value.kind == KIND_COMPLEX || !format_scalar(out, &FORMAT_PLAIN, &value)) {
		run_fail(encoder->run, "TOML cannot hold %s",
			 value_is_nothing(&value) ? "nil" : value_noun(&value));
	}
}

static void write_pair(struct encoder *encoder, struct str key, const struct value *value,
		       unsigned depth, bool first)
{
	buf_add_str(&encoder->out, first ? "" : ", ");
	add_key(&encoder->out, key);
	buf_add_str(&encoder->out, " = ");
	write_inline(encoder, *value, depth);
}

/* A line of its own, or a header and the lines under it. */
static void write_lines(struct encoder *encoder, struct str key, const struct value *value,
			unsigned depth, bool first UNUSED)
{
	struct buf *out = &encoder->out, *path = &encoder->path;
	size_t indent = 2 * (size_t)(depth - 1), outer = path->len;
	bool is_list = value->kind == KIND_LIST;

	if (!is_section(encoder->run, value)) {
		str_repeat(out, ' ', indent);
		write_pair(encoder, key, value, depth, true);
		buf_add_char(out, '\n');
		return;
	}
	buf_add_str(path, outer ? "." : "");
	add_key(path, key);
	for (size_t i = 0; i < (is_list ? value->count : 1) && run_fits(encoder->run, out->len);
	     i++) {
		buf_add_str(out, is_list || depth == 1 ? "\n" : "");
		str_repeat(out, ' ', indent);
		buf_printf(out, is_list ? "[[%s]]\n" : "[%s]\n", buf_str(path));
		write_members(encoder, is_list ? &value->items[i] : value, depth, write_lines);
	}
	buf_truncate(path, outer);
}

static struct value fn_to_toml(struct run *run, const struct arguments *args)
{
	struct encoder encoder = { .run = run };
	struct value toml;

	if (is_table(&args->at[0]))
		write_members(&encoder, &args->at[0], 0, write_lines);
	else if (is_section(run, &args->at[0]))
		run_fail(run, "a list of maps needs a key; put it in a map");
	else
		write_inline(&encoder, args->at[0], 0);
	run_fits(run, encoder.out.len);
	toml = value_copy_str(run, str_trim_space(str_of_buf(&encoder.out)));
	buf_free(&encoder.out);
	buf_free(&encoder.path);
	return toml;
}

const struct function functions_toml[] = {
	{ "toTOML", "v", fn_to_toml, 0, 0 },
	{ 0 },
};
