/* executeTemplate: what a named template prints, as a value. */
#include "fs/template/eval.h"
#include "fs/template/format.h"
#include "fs/template/functions.h"

#include <sys/param.h>

/* The template may do anything, such as call writeToFile. */
#define FLAGS (FUNCTION_MUTATES | FUNCTION_SELECTS | FUNCTION_PLANNED)

static int compare_name(const void *name, const void *definition)
{
	return str_compare(*(const struct str *)name,
			   (*(const struct definition *const *)definition)->name);
}

static struct value fn_execute_in_place(struct run *run, const struct arguments *args)
{
	const struct template *template = run->template;
	const struct value *name = &args->at[0];
	const struct definition *const *found;
	uint32_t at = run->at;

	if (name->kind == KIND_UNKNOWN) {
		run->incomplete = true;
		run->maps_unknown = true;
		return VALUE_UNKNOWN;
	}
	found = bsearch(&name->str, template->definitions, template->definition_count,
			sizeof(*found), compare_name);
	if (!found || !(*found)->body)
		return run_fail(run, "template \"%s\" is not defined", format_shown(run, name));
	run->function = NULL;
	eval_template(run, *found, args->count > 1 ? args->at[1] : value_nil());
	run->at = at;
	return value_zero(&type_string);
}

/* Forgets all but the first `kept`, and returns where the next one started, or `otherwise`. */
static size_t drop_spans(struct run *run, struct spans *spans, size_t kept, size_t otherwise)
{
	size_t start = kept < spans->count ? spans->at[kept].start : otherwise;

	run->other_memory -= (spans->count - kept) * sizeof(struct span);
	spans->count = kept;
	return start;
}

/* Prints, and takes that back out of the output. */
static struct value fn_execute(struct run *run, const struct arguments *args)
{
	struct buf *text = &run->output->text;
	size_t start = text->len, hidden = run->hidden.count, foreign = run->foreign.count;
	bool was_incomplete = run->incomplete;
	struct value result = VALUE_UNKNOWN;

	run->incomplete = false;
	fn_execute_in_place(run, args);
	if (!run->incomplete)
		result = value_copy_str(run, str_from(str_of_buf(text), start));
	run->incomplete |= was_incomplete;
	hidden = drop_spans(run, &run->hidden, hidden, text->len);
	foreign = drop_spans(run, &run->foreign, foreign, text->len);
	result.public = hidden == text->len;
	result.written =
		foreign == text->len ? WRITTEN_ALL : (uint8_t)MIN(foreign - start, WRITTEN_ALL - 1);
	buf_truncate(text, start);
	return result;
}

const struct function function_execute_in_place = { "executeTemplate", "st?", fn_execute_in_place,
						    0, FLAGS };

const struct function functions_execute[] = {
	{ "executeTemplate", "st?", fn_execute, 0, FLAGS },
	{ 0 },
};
