/* `template` blocks, with the attributes of Nomad and of Vault Agent. */
#include "mount/config/reader.h"

#include "backend/base/path.h"
#include "fs/task/spec.h"
#include "fs/template/survey.h"

#include <fnmatch.h>
#include <string.h>

enum { LONGEST_DELIMITER = 64 };

static json_t *convert_delimiter(struct reader *reader, const struct item *item)
{
	AUTO_BUF struct buf text = { 0 };

	if (expand_known(reader, item, &text) < 0)
		return NULL;
	if (text.len > LONGEST_DELIMITER)
		return reader_expected(reader, item, "within the limit of 64 bytes");
	return text.len ? convert_from_text(reader, item, &text) : json_null();
}

/* Vault Agent runs a string through a shell. The words are not repeated: they may be secret. */
static json_t *refuse_command(struct reader *reader, const struct item *item)
{
	const struct item *command = item_is_object(item) ? item_find(item, "command") : NULL;
	bool has_words = (command ? command : item)->kind == ITEM_LIST;

	reader_fail(reader, item->name_place,
		    "%s is Vault Agent's; write change_mode = \"script\" and change_script { "
		    "command = %s }, or change_mode = \"signal\" with a change_signal",
		    item->name,
		    has_words ? "\"PROGRAM\" args = [\"ARGUMENT\"]"
			      : "\"/bin/sh\" args = [\"-c\", \"COMMAND\"]");
	return NULL;
}

/* This restriction is met by refusing the functions that look at the host. */
static json_t *convert_sandbox_path(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *path = convert_string(reader, item);

	return !path ? NULL : json_string_length(path) ? json_true() : json_null();
}

/* A boolean, or a variable's name. YAML's booleans are hardly meant as names. */
static json_t *convert_env(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *text = convert_string(reader, item);
	const char *name = json_string_value(text);
	bool flag;

	if (name && config_parse_bool(name, &flag))
		return flag ? json_true() : json_null();
	if (!name || !template_is_variable_name(name, strlen(name)) || !strcasecmp(name, "yes") ||
	    !strcasecmp(name, "no") || !strcasecmp(name, "on") || !strcasecmp(name, "off"))
		return reader_expected(reader, item, "true or false, or a variable's name");
	return json_incref(text);
}

static const struct attribute attributes[] = {
	{ "destination", name_of_destination, .key = "name" },
	{ .name = "data" },
	{ .name = "contents" },
	{ .name = "source" },
	{ "env", .convert = convert_env },
	{ "write_to_file", .repeats = true },
	{ "once", .convert = convert_flag },
	{ "refresh_interval", convert_refresh_interval, .key = "refresh_interval_ms" },
	{ "left_delimiter", .convert = convert_delimiter },
	{ "right_delimiter", .convert = convert_delimiter },
	{ "error_on_missing_key", .convert = convert_bool },
	{ "sandbox_path", convert_sandbox_path, .key = "confined" },
	{ "function_denylist", .convert = convert_strings },
	{ "function_blacklist", .convert = convert_strings },
	{ "command", .convert = refuse_command },
	{ "exec", .convert = refuse_command },
	/* Without meaning here, and harmless. */
	{ "vault_grace", convert_duration, .key = "" },
	{ "command_timeout", convert_duration, .key = "" },
	{ "create_dest_dirs", convert_bool, .key = "" },
	{ "backup", convert_bool, .key = "" },
	{ "error_fatal", convert_bool, .key = "" },
	{ 0 },
};

/* Whether `item` is file("PATH") or "${file("PATH")}". If so `path` becomes the string PATH. */
static bool is_file_call(const struct item *item, struct item *path)
{
	static const char opening[] = "${file(\"", closing[] = "\")}";
	const char *start = item->kind == ITEM_STRING ? str_after(item->text, opening) : NULL;

	*path = *item;
	path->kind = ITEM_STRING;
	if (!start || !streq(strchr(start, '"'), closing))
		return item->kind == ITEM_FILE;
	path->text = start;
	path->len = (unsigned)strcspn(start, "\"");
	return true;
}

static int read_source(struct reader *reader, const struct item *item, struct buf *text,
		       json_t **origin)
{
	AUTO_JSON json_t *path = convert_path(reader, item);
	const char *name = json_string_value(path);

	if (!path)
		return -1;
	*origin = task_spec_origin(&(struct template_origin){ name, .line = 1, .column = 1 });
	if (reader->sandbox)
		return reader_sandbox_file(reader, item, name, NULL, text);
	if (path_read(name, reader->limit, text, reader->err) < 0)
		return reader_fail(reader, item->place, "cannot read the template: %s",
				   reader->err->text);
	return reader_grow(reader, item, text->len);
}

static int read_inline(struct reader *reader, const struct item *item, const json_t *block,
		       struct buf *text, json_t **origin)
{
	const char *left = json_get_str(block, "left_delimiter");
	const char *right = json_get_str(block, "right_delimiter");
	bool quoted = item->kind == ITEM_STRING;

	*origin = task_spec_origin(
		&(struct template_origin){ reader->document->name, item->place.line,
					   item->place.column + quoted, item->indent, quoted });
	return expand_template(reader, item, left ? left : "{{", right ? right : "}}", text);
}

/* Takes the list called `attribute` out of the block, and holds the template to it. */
static int deny(struct reader *reader, const struct item *body, const char *attribute,
		json_t *block, const struct buf *text)
{
	AUTO_JSON json_t *denied = json_incref(json_object_get(block, attribute));
	CLEANUP(survey_free) struct survey survey = { 0 };
	const json_t *element;
	size_t index;

	if (denied)
		survey_make(&survey, buf_str(text), text->len,
			    json_get_str(block, "left_delimiter"),
			    json_get_str(block, "right_delimiter"));
	json_object_del(block, attribute);
	json_array_foreach(denied, index, element) {
		const char *pattern = json_string_value(element);

		if (streq(pattern, "file") || streq(pattern, "sockaddr"))
			json_object_set(block, "confined", json_true());
		for (size_t i = 0; i < survey.call_count; i++)
			if (fnmatch(pattern, survey.calls[i].function, 0) == 0)
				return reader_fail(reader, item_find(body, attribute)->name_place,
						   "%s forbids \"%.64s\", which the template calls",
						   attribute, survey.calls[i].function);
	}
	return 0;
}

static int read_text(struct reader *reader, const struct item *body, json_t *block, json_t **origin)
{
	const struct item *source = item_find(body, "source"), *data = item_find(body, "data");
	AUTO_BUF struct buf text = { 0 };
	struct item path;

	if (reader_exclusive(reader, body, (const char *[]){ "data", "contents", "source", NULL }) <
	    0)
		return -1;
	data = data ? data : item_find(body, "contents");
	if (!source && !data)
		return reader_fail(reader, body->name_place, "a template needs data or source");
	if (data && is_file_call(data, &path))
		source = &path;
	if ((source ? read_source(reader, source, &text, origin)
		    : read_inline(reader, data, block, &text, origin)) < 0 ||
	    deny(reader, body, "function_denylist", block, &text) < 0 ||
	    deny(reader, body, "function_blacklist", block, &text) < 0)
		return -1;
	return json_object_set_new(block, "template", task_spec_bytes(buf_str(&text), text.len));
}

json_t *block_read_template(struct reader *reader, const struct item *body, json_t **origin)
{
	static const struct schema schema = {
		"in template", { attributes, change_attributes, owner_attributes, place_attributes }
	};
	AUTO_JSON json_t *block = json_object();

	if (reader_body(reader, body, &schema, block) < 0 ||
	    reader_require(reader, body, "destination", "a template") < 0 ||
	    change_finish(reader, body, block) < 0 || read_text(reader, body, block, origin) < 0)
		return NULL;
	return json_incref(block);
}
