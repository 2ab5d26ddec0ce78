/* The programs that the notifier runs for a task: change scripts, validators and probes. */
#include "mount/config/reader.h"

#include "backend/base/clock.h"

#include <string.h>

#define SCRIPT_TIMEOUT (5 * SECOND)
#define VALIDATE_TIMEOUT (10 * SECOND)

static json_t *convert_word(struct reader *reader, const struct item *item)
{
	AUTO_BUF struct buf text = { 0 };

	return expand_known(reader, item, &text) < 0 ? NULL
						     : convert_from_text(reader, item, &text);
}

/* A bare name is left for PATH. */
static json_t *convert_command(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *word = convert_word(reader, item);
	const char *command = json_string_value(word);

	if (item->kind == ITEM_LIST)
		return reader_expected(reader, item, "one string; the arguments go in args");
	if (streq(command, ""))
		return reader_expected(reader, item, "a program's name or path");
	if (command && strchr(command, '/') && *command != '$')
		return convert_resolve(reader, item, command);
	return json_incref(word);
}

static json_t *convert_args(struct reader *reader, const struct item *item)
{
	if (item->kind != ITEM_LIST)
		return reader_expected(reader, item, "a list of strings");
	return convert_each(reader, item, convert_word);
}

json_t *convert_argv(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *argv = NULL;

	if (item->kind != ITEM_LIST || !item->first)
		return reader_expected(reader, item,
				       "a list of a program and its arguments, such as "
				       "[\"pg_isready\", \"-q\"]");
	argv = convert_args(reader, item);
	if (!argv || json_array_set_new(argv, 0, convert_command(reader, item->first)) < 0)
		return NULL;
	return json_incref(argv);
}

static const struct attribute program_attributes[] = {
	{ "command", .convert = convert_command },
	{ "args", .convert = convert_args },
	{ 0 },
};

/* A block with a command, its args, and the attributes `own`. Takes `defaults`. */
static json_t *read_program(struct reader *reader, const struct item *item,
			    const struct attribute *own, json_t *defaults)
{
	const struct item *body = reader_only_body(reader, item), *command;
	AUTO_FREE char *where = xasprintf("in %s", item->name), *file = NULL;
	const struct schema schema = { where, { program_attributes, own } };
	AUTO_JSON json_t *program = defaults;

	if (!body || reader_body(reader, body, &schema, program) < 0 ||
	    reader_require(reader, body, "command", item->name) < 0)
		return NULL;
	/* Spelled as a destination is, it may be one of the task's own files. */
	command = item_find(body, "command");
	file = config_destination(item_is_string(command) ? command->text : "/");
	if (*file != '/')
		json_object_set_new(program, "file", json_string(file));
	return json_incref(program);
}

json_t *convert_script(struct reader *reader, const struct item *item)
{
	static const struct attribute attributes[] = {
		{ "timeout", convert_interval, .key = "timeout_ms" },
		{ "fail_on_error", .convert = convert_bool },
		{ "run_on_first_render", .convert = convert_bool },
		{ 0 },
	};

	return read_program(reader, item, attributes,
			    json_pack("{s:[], s:I, s:b}", "args", "timeout_ms",
				      (json_int_t)SCRIPT_TIMEOUT, "fail_on_error", false));
}

json_t *convert_validate(struct reader *reader, const struct item *item)
{
	static const struct attribute attributes[] = {
		{ "timeout", convert_timeout, .key = "timeout_ms" },
		{ 0 },
	};

	return read_program(
		reader, item, attributes,
		json_pack("{s:[], s:I}", "args", "timeout_ms", (json_int_t)VALIDATE_TIMEOUT));
}
