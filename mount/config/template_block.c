/* `template` blocks, with the attributes of Nomad and of Vault Agent. */
#include "mount/config/reader.h"

#include "backend/base/path.h"
#include "fs/task/spec.h"

#include <string.h>

enum { LONGEST_DELIMITER = 64 };

static json_t *convert_delimiter(struct reader *reader, const struct node *node)
{
	AUTO_BUF struct buf text = { 0 };

	if (expand_known(reader, node, &text) < 0)
		return NULL;
	if (text.len > LONGEST_DELIMITER)
		return reader_expected(reader, node, "within the limit of 64 bytes");
	return text.len ? convert_from_text(reader, node, &text) : json_null();
}

/* Vault Agent runs a string through a shell. The words are not repeated: they may be secret. */
static json_t *refuse_command(struct reader *reader, const struct node *node)
{
	const struct node *command = node_is_object(node) ? node_find(node, "command") : NULL;
	bool has_words = (command ? command : node)->kind == NODE_LIST;

	reader_fail(reader, node->name_place,
		    "%s is Vault Agent's; write change_mode = \"script\" and change_script { "
		    "command = %s }, or change_mode = \"signal\" with a change_signal",
		    node->name,
		    has_words ? "\"PROGRAM\" args = [\"ARGUMENT\"]"
			      : "\"/bin/sh\" args = [\"-c\", \"COMMAND\"]");
	return NULL;
}

/* These restrictions are met by refusing the functions that look at the host. */
static json_t *convert_sandbox_path(struct reader *reader, const struct node *node)
{
	AUTO_JSON json_t *path = convert_string(reader, node);

	return !path ? NULL : json_string_length(path) ? json_true() : json_null();
}

static json_t *convert_denylist(struct reader *reader, const struct node *node)
{
	AUTO_JSON json_t *names = convert_strings(reader, node);
	json_t *confined = names ? json_null() : NULL, *element;
	size_t i;

	json_array_foreach(names, i, element) {
		const char *name = json_string_value(element);

		if (streq(name, "file") || streq(name, "sockaddr"))
			confined = json_true();
		else if (!streq(name, "plugin") && !streq(name, "writeToFile") &&
			 !streq(name, "executeTemplate"))
			return reader_expected(reader, node,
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

/* Whether `node` is file("PATH") or "${file("PATH")}". If so `path` becomes the string PATH. */
static bool is_file_call(const struct node *node, struct node *path)
{
	static const char opening[] = "${file(\"", closing[] = "\")}";
	const char *start = node->kind == NODE_STRING ? str_after(node->text, opening) : NULL;

	*path = *node;
	path->kind = NODE_STRING;
	if (!start || !streq(strchr(start, '"'), closing))
		return node->kind == NODE_FILE;
	path->text = start;
	path->len = (unsigned)strcspn(start, "\"");
	return true;
}

static int read_source(struct reader *reader, const struct node *node, struct buf *text,
		       json_t **origin)
{
	AUTO_JSON json_t *path = convert_path(reader, node);
	const char *name = json_string_value(path);

	if (!path)
		return -1;
	*origin = task_spec_origin(&(struct template_origin){ name, .line = 1, .column = 1 });
	if (reader->sandbox)
		return sandbox_file(reader, node, name, NULL, text);
	if (path_read(name, reader->limit, text, reader->err) < 0)
		return reader_fail(reader, node->place, "cannot read the template: %s",
				   reader->err->text);
	return reader_grow(reader, node, text->len);
}

static int read_inline(struct reader *reader, const struct node *node, const json_t *block,
		       struct buf *text, json_t **origin)
{
	const char *left = json_get_str(block, "left_delimiter");
	const char *right = json_get_str(block, "right_delimiter");
	bool quoted = node->kind == NODE_STRING;

	*origin = task_spec_origin(
		&(struct template_origin){ reader->document->name, node->place.line,
					   node->place.column + quoted, node->indent, quoted });
	return expand_template(reader, node, left ? left : "{{", right ? right : "}}", text);
}

static int read_text(struct reader *reader, const struct node *body, json_t *block, json_t **origin)
{
	const struct node *source = node_find(body, "source"), *data = node_find(body, "data");
	AUTO_BUF struct buf text = { 0 };
	struct node path;

	if (reader_exclusive(reader, body, (const char *[]){ "data", "contents", "source", NULL }) <
	    0)
		return -1;
	data = data ? data : node_find(body, "contents");
	if (!source && !data)
		return reader_fail(reader, body->name_place, "a template needs data or source");
	if (data && is_file_call(data, &path))
		source = &path;
	if ((source ? read_source(reader, source, &text, origin)
		    : read_inline(reader, data, block, &text, origin)) < 0)
		return -1;
	return json_object_set_new(block, "template", task_spec_bytes(buf_str(&text), text.len));
}

json_t *block_read_template(struct reader *reader, const struct node *body, json_t **origin)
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
