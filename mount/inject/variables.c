/* Who needs the variables that a template sets. */
#include "mount/inject/task.h"

#include <string.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"

bool variables_set_by(const struct job_template *template)
{
	return json_get_bool(template->json, "Envvars");
}

static bool may_set(const struct job_template *template, const char *name, size_t len)
{
	return variables_set_by(template) &&
	       (json_object_getn(template->survey.variables, name, len) ||
		(template->survey.computes_variables && !reference_is_nomads(name)));
}

bool variables_expands(const struct job_task *task, const char *name, size_t len)
{
	EACH_TEMPLATE(template, task)
		if (template->moves && may_set(template, name, len))
			return true;
	return false;
}

static bool names_its_variable(const char *expression, const struct job_template *template)
{
	for (size_t len; *expression && *expression != '}'; expression += len ? len : 1) {
		len = strspn(expression, NAME_CHARACTERS);
		if (str_after(expression, "env."))
			len = strlen("env.");
		else if (len && may_set(template, expression, len))
			return true;
	}
	return false;
}

static bool has_expression(const char *text, const struct job_template *template, bool even_plain)
{
	for (const char *at = text; (at = strpbrk(at, "$%")); at++)
		if (at[1] == '{' && (at == text || at[-1] != *at) &&
		    (even_plain || !reference_is_plain(text, at)) &&
		    names_its_variable(at + 2, template))
			return true;
	return false;
}

static bool refers_to_its_variables(const char *text, const void *template)
{
	return has_expression(text, template, true);
}

static bool computes_with_its_variables(const char *text, const void *template)
{
	return has_expression(text, template, false);
}

/* The first member of `object` that is not among `skipped` and refers to one; or NULL. */
static const char *member_fed_by(const json_t *object, const char *skipped,
				 const struct job_template *template)
{
	const char *key, *first = NULL;
	json_t *member;

	json_object_foreach((json_t *)object, key, member)
		if (!text_has_word(skipped, key) && (!first || strcmp(key, first) < 0) &&
		    any_text(member, refers_to_its_variables, template))
			first = key;
	return first;
}

static bool has_script_check(const json_t *holder, const char *task_name, bool is_own)
{
	const json_t *service, *check;
	size_t i, j;

	json_array_foreach(json_object_get(holder, "Services"), i, service) {
		json_array_foreach(json_object_get(service, "Checks"), j, check) {
			const char *runs_in = check_setting(service, check, "TaskName");

			if (!strcasecmp(member_text(check, "Type"), "script") &&
			    (is_own || !*runs_in || streq(runs_in, task_name)))
				return true;
		}
	}
	return false;
}

const char *variables_unreached(const struct job_task *task)
{
	if (task->driver != DRIVER_EXEC)
		return NULL;
	if (has_script_check(task->json, task->name, true) ||
	    has_script_check(task->group, task->name, false))
		return "script check";
	if (json_array_size(json_object_get(task->json, "Actions")))
		return "action";
	EACH_TEMPLATE(template, task)
		if (!template->moves && streq(member_text(template->json, "ChangeMode"), "script"))
			return "change_script under Nomad";
	return NULL;
}

char *variables_reason_to_stay(const struct job_task *task, const struct job_template *template)
{
	const char *member = member_fed_by(json_object_get(task->json, "Config"),
					   " args command entrypoint ", template);

	if (member)
		return xasprintf("its variables feed the driver's %s, which Nomad needs before the "
				 "task starts",
				 member);
	if (any_text(json_object_get(task->json, "Config"), computes_with_its_variables, template))
		return xstrdup("its variables feed an expression in the command, and the notifier "
			       "expands only ${NAME}");
	/* Nomad expands these before it reads any template. */
	member = member_fed_by(task->json, " Artifacts Config Env Meta Templates ", template);
	if (member ||
	    any_text(json_object_get(task->group, "Services"), refers_to_its_variables, template))
		return xasprintf("its variables feed the job's %s, which Nomad expands",
				 member ? member : "Services");
	return NULL;
}

bool variables_override(const struct job_template *later, const struct job_template *template)
{
	const char *name;
	json_t *unused;

	json_object_foreach(later->survey.variables, name, unused)
		if (later > template && variables_set_by(later) && variables_set_by(template) &&
		    json_object_get(template->survey.variables, name))
			return true;
	return false;
}

bool variables_computed_from_node(const struct job_template *template)
{
	for (size_t i = 0; i < template->survey.call_count; i++) {
		const struct survey_call *call = &template->survey.calls[i];

		if ((call->uses & USES_ENV) && !call->is_literal && call->string &&
		    (reference_is_nomads(call->string) || str_after(call->string, "VAULT_")) &&
		    (!str_after(call->string, "NOMAD_") || str_after(call->string, "NOMAD_TOKEN")))
			return true;
	}
	return false;
}
