/* `template` blocks, with the attributes of Nomad and of Vault Agent. */
#include "mount/config/reader.h"

#include "backend/base/path.h"
#include "fs/task/spec.h"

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

/* These restrictions are met by refusing the functions that look at the host. */
static json_t *convert_sandbox_path(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *path = convert_string(reader, item);

	return !path ? NULL : json_string_length(path) ? json_true() : json_null();
}

static json_t *convert_denylist(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *names = convert_strings(reader, item);
	json_t *confined = names ? json_null() : NULL, *element;
	size_t i;

	json_array_foreach(names, i, element) {
		const char *name = json_string_value(element);

		if (streq(name, "file") || streq(name, "sockaddr"))
			confined = json_true();
		else if (!streq(name, "plugin") && !streq(name, "writeToFile") &&
			 !streq(name, "executeTemplate"))
			return reader_expected(reader, item,
					       "among file, sockaddr, plugin, writeToFile and "
					       "executeTemplate: no other function can be denied");
	}
	return confined;
}

static const struct attribute attributes[] = {
	{ "destination", name_of_destination, .key = "name" },
	{ .name = "data" },
	{ .name = "contents" },
	{ .name = "source" },
	{ "env", .convert = convert_flag },
	{ "once", .convert = convert_flag },
	{ "refresh_interval", convert_refresh_interval, .key = "refresh_interval_ms" },
	{ "left_delimiter", .convert = convert_delimiter },
	{ "right_delimiter", .convert = convert_delimiter },
	{ "error_on_missing_key", .convert = convert_bool },
	{ "sandbox_path", convert_sandbox_path, .key = "confined" },
	{ "function_denylist", convert_denylist, .key = "confined" },
	{ "function_blacklist", convert_denylist, .key = "confined" },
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
		    : read_inline(reader, data, block, &text, origin)) < 0)
		return -1;
	return json_object_set_new(block, "template", task_spec_bytes(buf_str(&text), text.len));
}

json_t *block_read_template(struct reader *reader, const struct item *body, json_t **origin)
{
	static const struct schema schema = { "in template",
					      { attributes, change_attributes, place_attributes } };
	AUTO_JSON json_t *block = json_object();

	if (reader_body(reader, body, &schema, block) < 0 ||
	    reader_require(reader, body, "destination", "a template") < 0 ||
	    change_finish(reader, body, block) < 0 || read_text(reader, body, block, origin) < 0)
		return NULL;
	return json_incref(block);
}
