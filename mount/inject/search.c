/* Looking for words in a job. */
#include "mount/inject/task.h"

#include <string.h>

bool template_calls(const struct job_template *template, const char *functions)
{
	for (size_t i = 0; i < template->survey.call_count; i++)
		if (text_has_word(functions, template->survey.calls[i].function))
			return true;
	return false;
}

bool any_text(const json_t *json, bool (*test)(const char *text, const void *context),
	      const void *context)
{
	const char *key;
	json_t *member;
	size_t i;

	json_array_foreach(json, i, member)
		if (any_text(member, test, context))
			return true;
	json_object_foreach((json_t *)json, key, member)
		if (test(key, context) || any_text(member, test, context))
			return true;
	return json_is_string(json) && test(json_string_value(json), context);
}

static bool has_part(const char *text, const void *part)
{
	return strstr(text, part);
}

bool any_text_has(const json_t *json, const char *part)
{
	return any_text(json, has_part, part);
}
