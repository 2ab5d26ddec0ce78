/* parseYAML: the first document, with the types and the merge keys of Go's yaml.v2. */
#include "fs/template/base64.h"
#include "fs/template/format.h"
#include "fs/template/functions.h"
#include "fs/template/yaml_scalar.h"

#include <string.h>
#include <sys/param.h>
#include <yaml.h>

#define TAG(name) "tag:yaml.org,2002:" name
/* libyaml may read much for one event, so the clock is watched as it reads. */
#define WORK_PER_BYTE 16

static const struct type type_yaml_map = { .name = "map[interface {}]interface {}",
					   .kind = KIND_MAP };

struct reader {
	struct run *run;
	const struct value *source;
	struct str rest;
	yaml_parser_t parser;
	yaml_event_t event; /* the current one; empty once the run has failed */
	struct dict *anchors;
};

static int supply(void *context, unsigned char *bytes, size_t size, size_t *len)
{
	struct reader *reader = context;

	*len = MIN(size, reader->rest.len);
	memcpy(bytes, reader->rest.data, *len);
	reader->rest = str_from(reader->rest, *len);
	return run_work(reader->run, WORK_PER_BYTE * *len);
}

static struct value fail(struct reader *reader, const char *why)
{
	return run_fail(reader->run, "line %zu of the YAML: %s", reader->event.start_mark.line + 1,
			why);
}

/* Takes the next event: false if it is `end`, or the run has failed. */
static bool advance(struct reader *reader, yaml_event_type_t end)
{
	yaml_parser_t *parser = &reader->parser;

	yaml_event_delete(&reader->event);
	if (reader->run->failed || yaml_parser_parse(parser, &reader->event))
		return !reader->run->failed && reader->event.type != end;
	/* libyaml's messages are constants. It gives no line for a bad byte. */
	reader->event.start_mark = parser->problem_mark;
	if (parser->error == YAML_READER_ERROR)
		run_fail(reader->run, "byte %zu of the YAML: %s", parser->problem_offset + 1,
			 parser->problem);
	fail(reader, parser->problem ? parser->problem : "out of memory");
	return false;
}

static struct str scalar_text(const struct reader *reader)
{
	return (struct str){ (const char *)reader->event.data.scalar.value,
			     reader->event.data.scalar.length };
}

static struct value read_binary(struct reader *reader)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (!base64_decode(&bytes, scalar_text(reader), false))
		return fail(reader, "a !!binary value is not padded base64");
	return value_from_buf(reader->run, &bytes);
}

static struct value read_scalar(struct reader *reader)
{
	static const char *const tags[] = {
		[KIND_NIL] = TAG("null"), [KIND_BOOL] = TAG("bool"),   [KIND_INT] = TAG("int"),
		[KIND_UINT] = TAG("int"), [KIND_FLOAT] = TAG("float"), [KIND_STRING] = NULL,
	};
	const char *tag = (const char *)reader->event.data.scalar.tag;
	struct value value = value_str(scalar_text(reader));
	bool typed = false;

	if (streq(tag, TAG("binary")))
		return read_binary(reader);
	for (size_t i = 0; tag && i < ARRAY_LEN(tags); i++)
		typed |= streq(tag, tags[i]);
	if (typed || (!tag && reader->event.data.scalar.plain_implicit))
		value = yaml_scalar_resolve(value.str);
	if (value.kind == KIND_INT && streq(tag, TAG("float")))
		value = value_float((double)value.integer);
	if (typed && !streq(tag, tags[value.kind]))
		return fail(reader, "a value does not suit its tag");
	run_work(reader->run, tag ? strlen(tag) : 0);
	return value.kind == KIND_STRING ? value_copy_str(reader->run, value.str) : value;
}

static struct value read_node(struct reader *reader, unsigned depth);

static struct value read_list(struct reader *reader, unsigned depth)
{
	struct value list = value_list(reader->run, &type_list, 0);

	while (advance(reader, YAML_SEQUENCE_END_EVENT))
		value_append(reader->run, &list, read_node(reader, depth + 1));
	return list;
}

/* `from` is a map or a list of maps, of which the first wins. */
static void merge(struct reader *reader, struct dict *into, struct value from)
{
	const struct value *maps = from.kind == KIND_LIST ? from.items : &from;

	for (size_t left = from.kind == KIND_LIST ? value_len(&from) : 1; left > 0; left--)
		if (maps[left - 1].kind == KIND_MAP)
			dict_put_all(reader->run, into, maps[left - 1].dict);
		else
			fail(reader, "<< takes a map or a list of maps");
}

/* Every key is a string. An integer becomes the kind of string that a secret's numbers are. */
static void read_entry(struct reader *reader, struct dict *dict, unsigned depth)
{
	struct run *run = reader->run;
	bool is_scalar = reader->event.type == YAML_SCALAR_EVENT;
	bool merges = is_scalar && str_is(scalar_text(reader), "<<") &&
		      (reader->event.data.scalar.plain_implicit ||
		       streq((const char *)reader->event.data.scalar.tag, TAG("merge")));
	struct value key = read_node(reader, depth), value;
	bool is_integer = key.kind == KIND_INT || key.kind == KIND_UINT;

	if (value_is_container(&key))
		fail(reader, "a key is a list or a map");
	else if (is_scalar && !is_integer && key.kind != KIND_STRING)
		key = value_made_from(value_copy_str(run, scalar_text(reader)), reader->source, 1);
	key = format_as_string(run, key);
	key.type = is_integer ? &type_number : &type_string;
	if (!advance(reader, YAML_NO_EVENT))
		return;
	value = read_node(reader, depth);
	if (merges)
		merge(reader, dict, value);
	else
		dict_put(run, dict, key, value);
}

static struct value read_map(struct reader *reader, unsigned depth)
{
	struct value map = value_map(reader->run, &type_yaml_map);

	while (advance(reader, YAML_MAPPING_END_EVENT))
		read_entry(reader, map.dict, depth + 1);
	return map;
}

/* An alias is a copy, so the limits on memory and depth count all that it stands for. */
static struct value read_alias(struct reader *reader, unsigned depth)
{
	const struct value *value =
		dict_get(reader->anchors, str_of((const char *)reader->event.data.alias.anchor));

	return value ? value_deep_copy(reader->run, value, depth)
		     : fail(reader, "an alias names no anchor that has ended");
}

/* From the current event to the node's last. */
static struct value read_node(struct reader *reader, unsigned depth)
{
	const yaml_event_t *event = &reader->event;
	bool is_scalar = event->type == YAML_SCALAR_EVENT;
	bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
	const yaml_char_t *anchor = is_scalar ? event->data.scalar.anchor
				    : is_list ? event->data.sequence_start.anchor
					      : event->data.mapping_start.anchor;
	struct value name = VALUE_UNKNOWN, value;

	if (!run_visit(reader->run, depth))
		return VALUE_UNKNOWN;
	if (event->type == YAML_ALIAS_EVENT)
		return read_alias(reader, depth);
	if (anchor)
		name = value_copy_str(reader->run, str_of((const char *)anchor));
	value = is_scalar ? value_made_from(read_scalar(reader), reader->source, 1)
			  : (is_list ? read_list : read_map)(reader, depth);
	if (anchor)
		dict_put(reader->run, reader->anchors, name, value);
	return value;
}

static struct value fn_parse_yaml(struct run *run, const struct arguments *args)
{
	struct reader reader = { .run = run, .source = args->at, .rest = args->at[0].str };
	struct value value = value_nil();

	if (reader.rest.len == 0)
		return value_map(run, &type_map);
	if (!yaml_parser_initialize(&reader.parser))
		abort();
	yaml_parser_set_input(&reader.parser, supply, &reader);
	reader.anchors = value_map(run, &type_map).dict;
	/* The start of the stream, and then that of a document, if there is one. */
	advance(&reader, YAML_NO_EVENT);
	if (advance(&reader, YAML_STREAM_END_EVENT))
		while (advance(&reader, YAML_DOCUMENT_END_EVENT))
			value = read_node(&reader, 0);
	yaml_event_delete(&reader.event);
	yaml_parser_delete(&reader.parser);
	return value;
}

const struct function functions_yaml_parse[] = {
	{ "parseYAML", "s", fn_parse_yaml, 0, 0 },
	{ 0 },
};
