/*
 * writeToFile. It touches no file: a plan finds each path when the configuration loads, each path
 * becomes a block over the same template, and a rendering only gathers the bytes.
 */
#include "backend/base/text.h"
#include "fs/template/functions.h"

#include <string.h>

/* Each is one more parsing and one more rendering of the template. */
#define MOST_FILES 64

enum { PATH, USER, GROUP, MODE, FLAGS };

static bool check_fixed(struct run *run, const struct value *value, const char *what)
{
	if (value->kind == KIND_UNKNOWN)
		run_fail(run,
			 "the %s must be known when the configuration loads: make it of constants "
			 "and env, not of a secret or a file",
			 what);
	else if (value->unset)
		run_fail(run, "%s", run->unset[value->unset - 1]);
	else if (!text_is_utf8(value->str.data, value->str.len) ||
		 memchr(value->str.data, '\0', value->str.len))
		run_fail(run, "the %s must be UTF-8 text, without NUL", what);
	return !run->failed;
}

/* As an element of a plan; or NULL, having failed. */
static json_t *describe(struct run *run, const struct arguments *args)
{
	static const char *const names[] = { "path", "user", "group", "mode" };
	AUTO_JSON json_t *file = json_array();
	const char *mode;

	for (size_t i = PATH; i <= MODE; i++) {
		if (!check_fixed(run, &args->at[i], names[i]))
			return NULL;
		json_array_append_new(file,
				      json_stringn(args->at[i].str.data, args->at[i].str.len));
	}
	mode = json_string_value(json_array_get(file, MODE));
	if (!*mode || mode[strspn(mode, "01234567")] || strtol(mode, NULL, 8) > 07777)
		run_fail(run, "the mode must be octal, such as \"0440\"");
	return run->failed ? NULL : json_incref(file);
}

/* The index of the one with its path, or else the size of `files`. */
static size_t find(const json_t *files, const json_t *file)
{
	const json_t *other;
	size_t index;

	json_array_foreach(files, index, other)
		if (json_equal(json_array_get(other, PATH), json_array_get(file, PATH)))
			break;
	return index;
}

/* As upstream, the last call for a path gives the owners and the mode. */
static void plan(struct run *run, json_t *file)
{
	size_t index = find(run->plan, file);

	if (index == MOST_FILES)
		run_fail(run, "more files than the limit of %d for a template", MOST_FILES);
	else if (json_array_set(run->plan, index, file) < 0)
		json_array_append(run->plan, file);
}

static bool has_flag(const struct arguments *args, const char *flag)
{
	struct str before, after;

	return args->count == FLAGS + 2 &&
	       str_cut(args->at[FLAGS].str, str_of(flag), &before, &after);
}

static void gather(struct run *run, const json_t *file, const struct arguments *args)
{
	const json_t *planned = run->template->options.writes;
	const struct value *content = &args->at[args->count - 1];
	size_t index = find(planned, file);
	struct written *written;

	if (index == json_array_size(planned)) {
		run_fail(run, "this path was not known when the configuration loaded");
		return;
	}
	if (!run_is_set(run, content) || !run_afford(run, content->str.len + 1))
		return;
	if (!run->written)
		run->written = xcalloc(json_array_size(planned), sizeof(*run->written));
	written = &run->written[index];
	written->is_written = true;
	written->unplanned = json_equal(file, json_array_get(planned, index)) ? 0 : run->at;
	run->other_memory -= written->bytes.len;
	if (!has_flag(args, "append"))
		buf_truncate(&written->bytes, 0);
	str_append(&written->bytes, content->str);
	if (has_flag(args, "newline"))
		buf_add_char(&written->bytes, '\n');
	run->other_memory += written->bytes.len;
	run_fits(run, written->bytes.len);
}

static struct value fn_write(struct run *run, const struct arguments *args)
{
	AUTO_JSON json_t *file = describe(run, args);

	if (file && run->plan)
		plan(run, file);
	else if (file)
		gather(run, file, args);
	return value_zero(&type_string);
}

const struct function functions_write[] = {
	{ "writeToFile", "ssssss?", fn_write, 0, FUNCTION_PLANNED },
	{ 0 },
};
