/*
 * The files that a template gives to writeToFile. Nomad's agent takes the path as its own, so one
 * reaches the task only by way of the host's directory for the allocation.
 */
#include "fs/template/template.h"
#include "mount/inject/task.h"

#include <string.h>

#define ALLOCATION "/alloc/${NOMAD_ALLOC_ID}/"

/* Only the task's name is known, and the allocation's id stands for itself. NULL for a computed
 * name. */
static json_t *variables(const struct job_task *task, const struct job_template *template)
{
	AUTO_JSON json_t *env = json_object();

	for (size_t i = 0; i < template->survey.call_count; i++) {
		const struct survey_call *call = &template->survey.calls[i];

		if ((call->uses & USES_ENV) &&
		    (!call->is_literal || json_object_set(env, call->string, json_true()) < 0))
			return NULL;
	}
	json_object_set_new(env, "NOMAD_ALLOC_ID", json_string("${NOMAD_ALLOC_ID}"));
	json_object_set_new(env, "NOMAD_TASK_NAME", json_string(task->name));
	return json_incref(env);
}

static json_t *plan(const struct job_task *task, const struct job_template *template)
{
	const char *text = member_text(template->json, "EmbeddedTmpl");
	struct template_options options = {
		.origin = { "", 1, 1 },
		.left_delimiter = json_get_str(template->json, "LeftDelim"),
		.right_delimiter = json_get_str(template->json, "RightDelim"),
		.confined = true,
		.sandboxed = true,
	};
	struct err err;
	struct template *parsed = template_parse(text, strlen(text), &options, &err);
	AUTO_JSON json_t *env = variables(task, template);
	json_t *writes = parsed && env ? template_plan_writes(parsed, env, &err) : NULL;

	template_free(parsed);
	return writes;
}

static char *within_task(const struct job_task *task, const char *on_host)
{
	const char *at = strstr(on_host, ALLOCATION);
	AUTO_FREE char *destination = at ? xasprintf("../%s", at + strlen(ALLOCATION)) : NULL;

	return at ? destination_resolve(task, destination) : NULL;
}

json_t *written_files(const struct job_task *task, const struct job_template *template)
{
	AUTO_JSON json_t *writes =
		template_calls(template, " writeToFile ") ? plan(task, template) : json_array();
	json_t *files = writes ? json_object() : NULL;
	const json_t *write;
	size_t i;

	json_array_foreach(writes, i, write) {
		const char *on_host = json_string_value(json_array_get(write, 0));
		AUTO_FREE char *path = within_task(task, on_host);

		json_object_set_new(files, on_host, path ? json_string(path) : json_null());
	}
	return files;
}
