/* `template` and `env_template` blocks. */
#include "mount/convert/conversion.h"

#include "fs/template/template.h"
#include "mount/config/config.h"

#include <string.h>

void template_read_defaults(struct conversion *conversion)
{
	struct keys *top = &conversion->top;

	conversion->left_delimiter =
		value_take(conversion, top, "default_delimiters.left", VALUE_TEXT);
	conversion->right_delimiter =
		value_take(conversion, top, "default_delimiters.right", VALUE_TEXT);
	conversion->wait = command_take_wait(conversion, top);
}

static const char *move_delimiter(struct conversion *conversion, struct keys *keys,
				  const char *name, const char *fallback)
{
	const char *delimiter = value_take(conversion, keys, name, VALUE_TEXT);

	delimiter = delimiter ? delimiter : fallback;
	if (delimiter)
		hcl_string(&conversion->out, name, delimiter);
	return delimiter;
}

static void move_restrictions(struct conversion *conversion, struct keys *keys)
{
	static const struct value_rule rules[] = { { "sandbox_path", "sandbox_path", VALUE_TEXT },
						   { 0 } };
	AUTO_JSON json_t *denied = value_take_words(conversion, keys, "function_denylist");
	AUTO_JSON json_t *more = value_take_words(conversion, keys, "function_blacklist");

	value_move(conversion, keys, "", rules);
	json_array_extend(denied, more);
	if (json_array_size(denied))
		hcl_strings(&conversion->out, "function_denylist", denied);
}

static unsigned uses_of(const struct buf *text, const struct template_options *options)
{
	CLEANUP(survey_free) struct survey survey;

	survey_make(&survey, buf_str(text), text->len, options->left_delimiter,
		    options->right_delimiter);
	return survey.uses;
}

/* Parses it, and writes a block for each file of writeToFile. Returns a problem, or NULL. */
static const char *examine(struct conversion *conversion, const struct item *item,
			   const struct buf *text, const struct template_options *options)
{
	AUTO_JSON json_t *no_variables = json_object(), *writes = NULL;
	struct err err;
	struct template *template = template_parse(buf_str(text), text->len, options, &err);
	const char *problem = NULL;
	const json_t *file;
	unsigned uses;
	size_t i;

	if (!template)
		return value_keep(conversion, xstrdup(err.text));
	writes = template_plan_writes(template, no_variables, &err);
	template_free(template);
	uses = uses_of(text, options);
	conversion->uses |= uses;
	if ((uses & USES_ENV) && !writes)
		left_note(conversion, item,
			  "the files of writeToFile may depend on variables, and were not checked: "
			  "%s",
			  err.text);
	else if (!writes)
		return value_keep(conversion, xstrdup(err.text));
	json_array_foreach(writes, i, file)
		if (!problem)
			problem = files_write_written(conversion,
						      json_string_value(json_array_get(file, 0)));
	return problem;
}

static const char *move_source(struct conversion *conversion, const struct item *item,
			       const char *path, struct template_options *options)
{
	AUTO_BUF struct buf text = { 0 };
	struct err err;

	hcl_string(&conversion->out, "source", path);
	options->origin = (struct template_origin){ path, .line = 1, .column = 1 };
	if (conversion->options->read(path, &text, &err) == 0)
		return examine(conversion, item, &text, options);
	left_note(conversion, item, "this template was not checked: %s", err.text);
	return NULL;
}

/*
 * The indent of a closing marker is the end of an HCL 1 heredoc, but one of leasefs ends with a
 * newline. An action that trims that newline keeps both the bytes and the heredoc.
 */
static void end_with_line(struct buf *text, const struct template_options *options)
{
	buf_printf(text, "%s \"\" -%s\n", options->left_delimiter ? options->left_delimiter : "{{",
		   options->right_delimiter ? options->right_delimiter : "}}");
}

static const char *move_contents(struct conversion *conversion, const struct item *item,
				 struct template_options *options)
{
	bool quoted = item->kind == ITEM_STRING;
	AUTO_BUF struct buf text = { 0 };

	options->origin =
		(struct template_origin){ conversion->document->name, item->place.line,
					  item->place.column + quoted, item->indent, quoted };
	buf_add(&text, item->text, item->len);
	if (!quoted && text.data[text.len - 1] != '\n')
		end_with_line(&text, options);
	hcl_text(&conversion->out, "contents", &text);
	buf_truncate(&text, item->len);
	return examine(conversion, item, &text, options);
}

/* Returns why it cannot move, or NULL. */
static const char *move_text(struct conversion *conversion, struct keys *keys)
{
	const char *source = value_take(conversion, keys, "source", VALUE_PATH);
	const struct key *key = keys_take(keys, "contents");
	const struct item *contents =
		key && item_is_string(key->item) && key->item->len ? key->item : NULL;
	struct template_options options = { .error_on_missing_key = value_take_true(
						    conversion, keys, "error_on_missing_key") };

	if (key && !item_is_string(key->item))
		value_refuse(conversion, key->item, "a string");
	hcl_gap(&conversion->out);
	if (!options.error_on_missing_key)
		hcl_literal(&conversion->out, "error_on_missing_key", "false");
	options.left_delimiter =
		move_delimiter(conversion, keys, "left_delimiter", conversion->left_delimiter);
	options.right_delimiter =
		move_delimiter(conversion, keys, "right_delimiter", conversion->right_delimiter);
	options.confined = keys_find(keys, "sandbox_path");
	move_restrictions(conversion, keys);
	if (!source == !contents)
		return "it needs either source or contents";
	return source ? move_source(conversion, keys_find(keys, "source"), source, &options)
		      : move_contents(conversion, contents, &options);
}

static void finish(struct conversion *conversion, struct keys *keys, const struct item *block,
		   size_t start, const char *problem)
{
	const char *text_problem = move_text(conversion, keys);

	keys_take(keys, "type"); /* a label on a template means nothing */
	left_note_rest(conversion, keys, "");
	hcl_close(&conversion->out);
	left_settle(conversion, block, start, problem ? problem : text_problem);
}

void template_write(struct conversion *conversion, struct keys *keys, const struct item *block)
{
	size_t start = comments_open_block(conversion, block, "template");
	const char *problem = files_write_copy(conversion, keys, false);

	command_write_change(conversion, keys, false);
	finish(conversion, keys, block, start, problem);
}

void template_write_env(struct conversion *conversion, struct keys *keys, const struct item *block)
{
	const char *name = value_take(conversion, keys, "type", VALUE_TEXT), *problem = NULL;
	size_t start = comments_open_block(conversion, block, "template");
	bool ignored;

	name = name ? name : "";
	if (!template_is_variable_name(name, strlen(name)) || config_parse_bool(name, &ignored))
		problem = "its label is not a name that leasefs can give a variable";
	else if (!conversion->exec.argv)
		problem = "an env_template needs an exec block with a command";
	files_write_name(conversion, name);
	hcl_string(&conversion->out, "env", name);
	command_write_change(conversion, keys, true);
	finish(conversion, keys, block, start, problem);
}
