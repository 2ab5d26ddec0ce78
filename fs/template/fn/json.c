/* JSON as Go's encoding/json reads and writes it. */
#include "fs/template/calendar.h"
#include "fs/template/fetch.h"
#include "fs/template/fn/types.h"
#include "fs/template/format.h"
#include "fs/template/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { JSON_PRETTY = 1, JSON_ESCAPE_HTML = 2 };

struct encoder {
	struct run *run;
	struct buf out;
	int style;
};

static void encode_string(struct encoder *encoder, struct str text)
{
	static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
	struct buf *out = &encoder->out;
	size_t copied = 0;

	buf_add_char(out, '"');
	for (size_t at = 0; at < text.len && out->len <= LIMIT_FILE_BYTES;) {
		size_t start = at;
		char byte = text.data[at];
		uint32_t rune = rune_next(text, &at);
		bool is_html = byte == '<' || byte == '>' || byte == '&';

		if (rune >= ' ' && byte != '"' && byte != '\\' && rune != 0x2028 &&
		    rune != 0x2029 && !(is_html && encoder->style & JSON_ESCAPE_HTML) &&
		    !(rune == RUNE_ERROR && at == start + 1))
			continue;
		str_append(out, str_slice(text, copied, start));
		copied = at;
		if (str_has_byte(special, byte))
			buf_printf(out, "\\%c", letters[strchr(special, byte) - special]);
		else
			buf_printf(out, "\\u%04x", rune);
	}
	str_append(out, str_from(text, copied));
	buf_add_char(out, '"');
}

static void encode_float(struct encoder *encoder, const struct value *value)
{
	double size = fabs(value->real);
	struct buf *out = &encoder->out;

	if (value->digits) {
		buf_add_str(out, value->digits);
	} else if (!isfinite(size)) {
		run_fail(encoder->run, "JSON has no infinity and no NaN");
	} else if (size == 0 || (size >= 1e-6 && size < 1e21)) {
		number_format_float(out, value->real, 'f', -1);
	} else {
		number_format_float(out, value->real, 'e', -1);
		if (str_starts(str_from(str_of_buf(out), out->len - 4), str_of("e-0"))) {
			out->data[out->len - 2] = out->data[out->len - 1];
			buf_truncate(out, out->len - 1);
		}
	}
}

static void break_line(struct encoder *encoder, unsigned depth)
{
	if (encoder->style & JSON_PRETTY) {
		buf_add_char(&encoder->out, '\n');
		str_repeat(&encoder->out, ' ', 2 * (size_t)depth);
	}
}

static void encode(struct encoder *encoder, const struct value *value, unsigned depth);

static void encode_container(struct encoder *encoder, const struct value *value, unsigned depth)
{
	AUTO_FREE struct dict_entry **entries =
		value->kind == KIND_MAP ? dict_entries(value->dict) : NULL;
	bool is_list = value->kind == KIND_LIST;
	size_t count = value_len(value);

	buf_add_char(&encoder->out, is_list ? '[' : '{');
	for (size_t i = 0; i < count && !encoder->run->failed; i++) {
		buf_add_str(&encoder->out, i ? "," : "");
		break_line(encoder, depth + 1);
		if (!is_list) {
			encode_string(encoder, entries ? entries[i]->key.str
						       : str_of(value->type->fields[i]));
			buf_add_str(&encoder->out, encoder->style & JSON_PRETTY ? ": " : ":");
		}
		encode(encoder, entries ? &entries[i]->value : &value->items[i], depth + 1);
	}
	if (count)
		break_line(encoder, depth);
	buf_add_char(&encoder->out, is_list ? ']' : '}');
}

static void encode(struct encoder *encoder, const struct value *value, unsigned depth)
{
	bool is_sequence = value->kind == KIND_LIST || value->kind == KIND_STRUCT;
	struct buf *out = &encoder->out;

	if (!run_visit(encoder->run, depth) || !run_fits(encoder->run, out->len))
		return;
	if (value_is_nil(value) || (is_sequence && !value->items)) {
		buf_add_str(out, "null");
	} else if (is_sequence || value->kind == KIND_MAP) {
		encode_container(encoder, value, depth);
	} else if (value->type == &type_time) {
		calendar_format(out, value->integer, str_of("\"" LAYOUT_RFC3339_NANO "\""));
	} else if (value->kind == KIND_STRING && value->type != &type_number) {
		encode_string(encoder, value->str);
	} else if (value->kind == KIND_FLOAT) {
		encode_float(encoder, value);
	} else if (value->kind == KIND_COMPLEX || !format_scalar(out, &FORMAT_PLAIN, value)) {
		run_fail(encoder->run, "JSON cannot hold %s", value_noun(value));
	}
}

static struct value fn_to_json(struct run *run, const struct arguments *args)
{
	struct encoder encoder = { .run = run, .style = args->variant };
	struct value json;

	encode(&encoder, &args->at[0], 0);
	json = value_from_buf(run, &encoder.out);
	buf_free(&encoder.out);
	return json;
}

/* jansson's tree is built before ours, at up to this many bytes for each value in the text. */
#define PARSER_BYTES_PER_VALUE 160

static size_t count_values(struct str text)
{
	bool in_string = false;
	size_t count = 1;

	for (size_t at = 0; at < text.len; at++) {
		if (text.data[at] == '"')
			in_string = !in_string;
		else if (in_string)
			at += text.data[at] == '\\';
		else
			count += str_has_byte(",[{", text.data[at]);
	}
	return count;
}

/* Go reads invalid UTF-8 and lone surrogates as U+FFFD, where jansson would refuse them. */
static void repair_text(struct buf *out, struct str text)
{
	for (size_t at = 0; at < text.len;) {
		size_t start = at;
		uint32_t rune = rune_next(text, &at);

		if (rune == '\\' && at < text.len && text.data[at++] == 'u' &&
		    !str_read_utf16(text, &at, &rune) && at == start + strlen("\\ud800"))
			rune = RUNE_ERROR;
		if (rune == RUNE_ERROR)
			rune_append(out, rune);
		else
			str_append(out, str_slice(text, start, at));
	}
}

/* What an empty text, and any other that is not JSON, gives. */
enum { EMPTY_IS_MAP, BAD_IS_NIL, BAD_FAILS };

static struct value fn_parse_json(struct run *run, const struct arguments *args)
{
	struct str text = args->at[0].str;
	AUTO_BUF struct buf repaired = { 0 };
	AUTO_JSON json_t *json = NULL;
	struct err err;

	if (text.len == 0 && args->variant == EMPTY_IS_MAP)
		return value_map(run, &type_map);
	if (!run_afford(run, count_values(text) * PARSER_BYTES_PER_VALUE))
		return VALUE_UNKNOWN;
	repair_text(&repaired, text);
	json = json_parse(buf_str(&repaired), repaired.len, &err);
	if (!json)
		return args->variant == BAD_IS_NIL ? value_nil() : run_fail(run, "%s", err.text);
	return value_from_json(run, json,
			       (struct import){ .public = args->at[0].public,
						.written = args->at[0].written == WRITTEN_ALL });
}

const struct function functions_json[] = {
	{ "toJSON", "v", fn_to_json, JSON_ESCAPE_HTML, 0 },
	{ "toJSONPretty", "v", fn_to_json, JSON_ESCAPE_HTML | JSON_PRETTY, 0 },
	{ "toUnescapedJSON", "v", fn_to_json, 0, 0 },
	{ "toUnescapedJSONPretty", "v", fn_to_json, JSON_PRETTY, 0 },
	{ "parseJSON", "s", fn_parse_json, EMPTY_IS_MAP, 0 },
	{ "sprig_toJson", "v", fn_to_json, JSON_ESCAPE_HTML, 0 },
	{ "sprig_toPrettyJson", "v", fn_to_json, JSON_ESCAPE_HTML | JSON_PRETTY, 0 },
	{ "sprig_toRawJson", "v", fn_to_json, 0, 0 },
	{ "sprig_fromJson", "s", fn_parse_json, BAD_IS_NIL, 0 },
	{ "sprig_mustFromJson", "s", fn_parse_json, BAD_FAILS, 0 },
	{ 0 },
};
