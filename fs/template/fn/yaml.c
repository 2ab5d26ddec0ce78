/* toYAML, with the key order and the quoting of Go's yaml.v2. Both emit through libyaml's rules. */
#include "fs/template/base64.h"
#include "fs/template/calendar.h"
#include "fs/template/fn/types.h"
#include "fs/template/format.h"
#include "fs/template/functions.h"
#include "fs/template/number.h"
#include "fs/template/regex.h"
#include "fs/template/unicode.h"
#include "fs/template/yaml_scalar.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <yaml.h>

#define BINARY_LINE 70

struct writer {
	struct run *run;
	yaml_emitter_t emitter;
	struct buf out;
};

static int collect(void *context, unsigned char *bytes, size_t len)
{
	struct writer *writer = context;

	buf_add(&writer->out, bytes, len);
	return run_fits(writer->run, writer->out.len);
}

/* `made` is what the event's initialiser returned. */
static void emit(struct writer *writer, yaml_event_t *event, int made)
{
	if (made && writer->run->failed)
		yaml_event_delete(event);
	else if (!made || !yaml_emitter_emit(&writer->emitter, event))
		run_fail(writer->run, "the value cannot be written as YAML");
}

static void emit_scalar(struct writer *writer, struct str text, const char *tag,
			yaml_scalar_style_t style)
{
	yaml_event_t event;

	if (memchr(text.data, '\n', text.len))
		style = YAML_LITERAL_SCALAR_STYLE;
	emit(writer, &event,
	     yaml_scalar_event_initialize(&event, NULL, (const yaml_char_t *)tag,
					  (const yaml_char_t *)text.data, (int)text.len, !tag, !tag,
					  style));
}

#define CLOCK "([01]?\\d|2[0-3])(:[0-5]?\\d){2}([.,]\\d+)?"

static bool is_time(struct run *run, struct str text)
{
	static const char date[] =
		"^\\d{4}-\\d\\d?-\\d\\d?( +" CLOCK "|[Tt]" CLOCK "(Z|[-+]\\d\\d:\\d\\d))?$",
			  base60[] = "^[-+]?\\d[\\d_]*(:[0-5]?\\d)+(\\.[\\d_]*)?$";
	AUTO_FREE char *copy = xmemdup(text.data, text.len);
	struct tm tm = { 0 };
	int day;

	if (!strptime(copy, "%Y-%m-%d", &tm))
		return strchr(copy, ':') && regex_matches(run, str_of(base60), text);
	day = tm.tm_mday;
	timegm(&tm);
	return tm.tm_mday == day && regex_matches(run, str_of(date), text);
}

static void emit_binary(struct writer *writer, struct str bytes)
{
	AUTO_BUF struct buf encoded = { 0 }, lines = { 0 };

	base64_append(&encoded, bytes, false);
	for (size_t at = 0; at < encoded.len; at += BINARY_LINE) {
		buf_add(&lines, encoded.data + at, strnlen(encoded.data + at, BINARY_LINE));
		buf_add_str(&lines, encoded.len >= BINARY_LINE ? "\n" : "");
	}
	emit_scalar(writer, str_of_buf(&lines), "tag:yaml.org,2002:binary",
		    YAML_PLAIN_SCALAR_STYLE);
}

/* A string that a reader would take for something else is quoted. */
static void emit_string(struct writer *writer, struct str text)
{
	bool ambiguous = yaml_scalar_resolve(text).kind != KIND_STRING ||
			 (str_has_byte("+-0123456789", text.data[0]) && is_time(writer->run, text));

	run_work(writer->run, 16 * text.len);
	if (str_valid_utf8(text))
		emit_scalar(writer, text, NULL,
			    ambiguous ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_PLAIN_SCALAR_STYLE);
	else
		emit_binary(writer, text);
}

static void emit_plain(struct writer *writer, struct value value)
{
	AUTO_BUF struct buf text = { 0 };

	if (value.type == &type_number && !number_is_whole(value.str))
		value_to_number(&value, &value);
	if (value_is_nil(&value) || value.kind == KIND_STRUCT)
		buf_add_str(&text, "null");
	else if (value.type == &type_time)
		calendar_format(&text, value.integer, str_of(LAYOUT_RFC3339_NANO));
	else if (value.kind == KIND_FLOAT && !isfinite(value.real))
		buf_add_str(&text, isnan(value.real) ? ".nan" : value.real < 0 ? "-.inf" : ".inf");
	else if (value.kind == KIND_COMPLEX || !format_scalar(&text, &FORMAT_PLAIN, &value))
		run_fail(writer->run, "YAML cannot hold %s", value_noun(&value));
	emit_scalar(writer, str_of_buf(&text), NULL, YAML_PLAIN_SCALAR_STYLE);
}

/* Reads the digits at `at` onto `*number`, and returns where they end. */
static size_t read_run(struct str text, size_t at, uint64_t *number)
{
	for (; at < text.len && isdigit((unsigned char)text.data[at]); at++)
		*number = 10 * *number + str_digit_value(text.data[at]);
	return at;
}

/* `a` and `b` first differ at `at`, where neither has a letter. */
static int compare_runs(struct str a, struct str b, size_t at)
{
	uint64_t left = 0, right;
	size_t left_end, right_end;

	/* A zero is significant after any other digit. */
	if (a.data[at] == '0' || b.data[at] == '0')
		for (size_t i = at; i > 0 && isdigit((unsigned char)a.data[i - 1]); i--)
			left |= a.data[i - 1] != '0';
	right = left;
	left_end = read_run(a, at, &left);
	right_end = read_run(b, at, &right);
	if (left != right)
		return (int64_t)left < (int64_t)right ? -1 : 1;
	return (left_end > right_end) - (left_end < right_end);
}

/* Natural order: a2 before a10, and letters after all else. */
static int compare_keys(const void *left, const void *right)
{
	struct str a = (*(struct dict_entry *const *)left)->key.str;
	struct str b = (*(struct dict_entry *const *)right)->key.str;

	for (size_t at = 0, next = 0; at < a.len && at < b.len; at = next) {
		size_t other = at;
		uint32_t x = rune_next(a, &next), y = rune_next(b, &other);
		int order;

		if (x == y && next == other)
			continue;
		order = rune_is(RUNE_LETTER, x) - rune_is(RUNE_LETTER, y);
		if (order == 0 && !rune_is(RUNE_LETTER, x))
			order = compare_runs(a, b, at);
		return order ? order : x < y ? -1 : 1;
	}
	return (a.len > b.len) - (a.len < b.len);
}

static void emit_value(struct writer *writer, const struct value *value, unsigned depth);

static void emit_entries(struct writer *writer, const struct value *map, unsigned depth)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(map->dict);

	qsort(entries, value_len(map), sizeof(*entries), compare_keys);
	for (size_t i = 0; entries[i] && !writer->run->failed; i++) {
		emit_value(writer, &entries[i]->key, depth + 1);
		emit_value(writer, &entries[i]->value, depth + 1);
	}
}

static void emit_items(struct writer *writer, const struct value *value, unsigned depth)
{
	for (size_t i = 0; i < value_len(value) && !writer->run->failed; i++) {
		AUTO_BUF struct buf name = { 0 };

		if (value->kind == KIND_STRUCT) {
			for (const char *at = value->type->fields[i]; *at; at++)
				buf_add_char(&name, (char)tolower(*at));
			emit_string(writer, str_of_buf(&name));
		}
		emit_value(writer, &value->items[i], depth + 1);
	}
}

static void emit_value(struct writer *writer, const struct value *value, unsigned depth)
{
	yaml_event_t event;

	if (!run_visit(writer->run, depth))
		return;
	if (value->kind == KIND_LIST) {
		emit(writer, &event,
		     yaml_sequence_start_event_initialize(&event, NULL, NULL, true,
							  YAML_BLOCK_SEQUENCE_STYLE));
		emit_items(writer, value, depth);
		emit(writer, &event, yaml_sequence_end_event_initialize(&event));
	} else if (value->kind == KIND_MAP || (value->kind == KIND_STRUCT && value->items)) {
		emit(writer, &event,
		     yaml_mapping_start_event_initialize(&event, NULL, NULL, true,
							 YAML_BLOCK_MAPPING_STYLE));
		(value->kind == KIND_MAP ? emit_entries : emit_items)(writer, value, depth);
		emit(writer, &event, yaml_mapping_end_event_initialize(&event));
	} else if (value->kind == KIND_STRING && value->type != &type_number) {
		emit_string(writer, value->str);
	} else {
		emit_plain(writer, *value);
	}
}

static struct value fn_to_yaml(struct run *run, const struct arguments *args)
{
	struct writer writer = { .run = run };
	yaml_event_t event;
	struct value yaml;

	if (!yaml_emitter_initialize(&writer.emitter))
		abort();
	yaml_emitter_set_output(&writer.emitter, collect, &writer);
	yaml_emitter_set_unicode(&writer.emitter, true);
	emit(&writer, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING));
	emit(&writer, &event, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true));
	emit_value(&writer, &args->at[0], 0);
	/* The stream is left open: its end could add "...", which Go leaves out. */
	emit(&writer, &event, yaml_document_end_event_initialize(&event, true));
	if (!run->failed)
		yaml_emitter_flush(&writer.emitter);
	yaml = value_copy_str(run, str_trim_space(str_of_buf(&writer.out)));
	yaml_emitter_delete(&writer.emitter);
	buf_free(&writer.out);
	return yaml;
}

const struct function functions_yaml[] = {
	{ "toYAML", "v", fn_to_yaml, 0, 0 },
	{ 0 },
};
