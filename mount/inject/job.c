/* Reads a job, and takes each of its tasks through the rest. What it does not know, it passes on.
 */
#include "mount/config/encoding.h"
#include "mount/inject/task.h"

#include <string.h>

/* What inject changes or walks must be of its type, or unset. */
static const struct member {
	const char *name;
	json_type type;
	const struct member *members; /* of the object, or of each object in the array */
} none[] = { { 0 } }, config_members[] = { { .name = "args", .type = JSON_ARRAY }, { 0 } },
  task_members[] = { { "Config", JSON_OBJECT, config_members },
		     { "Env", JSON_OBJECT, none },
		     { "Vault", JSON_OBJECT, none },
		     { "Identity", JSON_OBJECT, none },
		     { "Identities", JSON_ARRAY, none },
		     { "Templates", JSON_ARRAY, none },
		     { "Constraints", JSON_ARRAY, none },
		     { "VolumeMounts", JSON_ARRAY, none },
		     { "Artifacts", JSON_ARRAY, none },
		     { 0 } },
  group_members[] = { { "Tasks", JSON_ARRAY, task_members },
		      { "Volumes", JSON_OBJECT, none },
		      { "Update", JSON_OBJECT, none },
		      { 0 } },
  job_members[] = { { "TaskGroups", JSON_ARRAY, group_members }, { 0 } };

static int check_members(const json_t *object, const char *place, const struct member *members,
			 struct err *err)
{
	if (!json_is_object(object))
		return err_set(err, "%s is not an object", place);
	for (; members->name; members++) {
		const json_t *value = json_object_get(object, members->name), *element;
		AUTO_FREE char *inner = xasprintf("%s.%s", place, members->name);
		size_t i;

		if (!value || json_is_null(value))
			continue;
		if (members->type == JSON_OBJECT &&
		    check_members(value, inner, members->members, err) < 0)
			return -1;
		if (members->type == JSON_ARRAY && !json_is_array(value))
			return err_set(err, "%s is not a list", inner);
		json_array_foreach(members->members ? value : NULL, i, element) {
			AUTO_FREE char *each = xasprintf("%s[%zu]", inner, i);

			if (check_members(element, each, members->members, err) < 0)
				return -1;
		}
	}
	return 0;
}

static json_t *parse(const char *text, size_t len, struct err *err)
{
	AUTO_BUF struct buf plain = { 0 };
	const char *start;
	json_t *document;

	if (!encoding_normalise(text, len, &plain)) {
		err_set(err, "the input is broken UTF-16");
		return NULL;
	}
	start = buf_str(&plain) + strspn(buf_str(&plain), " \t\n");
	document = json_parse(buf_str(&plain), plain.len, err);
	if (document)
		return document;
	if (start == buf_str(&plain) + plain.len)
		err_set(err, "the input is empty; perhaps the command before this one failed");
	else if (*start != '{' && *start != '[')
		err_set(err, "the input is not JSON; a job in HCL must go through Nomad first");
	else
		err_wrap(err, "the input is cut off or damaged");
	return NULL;
}

static json_t *find_job(json_t *document, struct err *err)
{
	json_t *job =
		json_object_get(document, "Job") ? json_object_get(document, "Job") : document;

	if (!json_array_size(json_object_get(job, "TaskGroups")))
		err_set(err, "it has no TaskGroups");
	else if (check_members(job, "Job", job_members, err) == 0)
		return job;
	err_wrap(err, "the JSON is not a Nomad job");
	return NULL;
}

static enum driver driver_of(const json_t *task)
{
	static const char *const names[] = {
		[DRIVER_DOCKER] = "docker", [DRIVER_PODMAN] = "podman", [DRIVER_EXEC] = "exec"
	};

	for (enum driver driver = DRIVER_DOCKER; driver < ARRAY_LEN(names); driver++)
		if (streq(member_text(task, "Driver"), names[driver]))
			return driver;
	return DRIVER_OTHER;
}

static void read_templates(struct job_task *task)
{
	json_t *json;
	size_t i;

	json_array_foreach(json_object_get(task->json, "Templates"), i, json) {
		struct job_template *template = PUSH(task->templates, task->template_count);
		const json_t *text = json_object_get(json, "EmbeddedTmpl");

		template->json = json_incref(json);
		template->destination = member_text(json, "DestPath");
		if (strlen(template->destination) ==
		    json_string_length(json_object_get(json, "DestPath")))
			template->path = destination_resolve(task, template->destination);
		template->is_unseen = *member_text(json, "SourcePath");
		survey_make(&template->survey, member_text(json, "EmbeddedTmpl"),
			    json_get_str(json, "EmbeddedTmpl") ? json_string_length(text) : 0,
			    json_get_str(json, "LeftDelim"), json_get_str(json, "RightDelim"));
		template->written = written_files(task, template);
	}
}

static void free_task(struct job_task *task)
{
	EACH_TEMPLATE(template, task) {
		survey_free(&template->survey);
		json_decref(template->json);
		json_decref(template->written);
		free(template->path);
		free(template->reason);
	}
	free(task->templates);
	json_decref(task->notes);
}

static void report(const struct job_task *task, struct inject_result *result)
{
	AUTO_FREE char *place = xasprintf("%s/%s", member_text(task->group, "Name"), task->name);
	const json_t *note;
	size_t i;

	EACH_TEMPLATE(template, task) {
		const char *reason =
			template->reason ? template->reason
			: template->is_unseen
				? "its source is a file, which cannot be seen from here"
				: "it uses no secret";

		buf_printf(&result->report, "%s: %s: %s%s", place, template->destination,
			   template->moves ? "moved" : "left with Nomad: ",
			   template->moves ? "" : reason);
		buf_add_char(&result->report, '\0');
		result->left += template->reason != NULL;
	}
	json_array_foreach(task->notes, i, note) {
		buf_printf(&result->report, "%s: %s", place, json_string_value(note));
		buf_add_char(&result->report, '\0');
	}
}

static void inject_group(const struct inject_options *options, json_t *job, json_t *group,
			 struct inject_result *result)
{
	AUTO_FREE struct job_task *tasks = NULL;
	size_t count = 0, restarting = 0, i;
	json_t *json;

	json_array_foreach(json_object_get(group, "Tasks"), i, json) {
		struct job_task *task = PUSH(tasks, count);

		*task = (struct job_task){ .options = options,
					   .job = job,
					   .group = group,
					   .json = json,
					   .name = member_text(json, "Name"),
					   .driver = driver_of(json),
					   .notes = json_array() };
		read_templates(task);
		decide(task);
		restarting += restarts_apply(task);
	}
	for (i = 0; i < count; i++) {
		tasks[i].restarting_tasks = restarting;
		if (task_uses(&tasks[i], NULL))
			rewrite(&tasks[i]);
		report(&tasks[i], result);
		free_task(&tasks[i]);
	}
}

int inject(const char *text, size_t len, const struct inject_options *options,
	   struct inject_result *result, struct err *err)
{
	AUTO_JSON json_t *document = parse(text, len, err);
	json_t *job = document ? find_job(document, err) : NULL, *group;
	size_t i;

	if (!job)
		return -1;
	json_array_foreach(json_object_get(job, "TaskGroups"), i, group)
		inject_group(options, job, group, result);
	json_write(&result->job, document);
	buf_add_char(&result->job, '\n');
	return 0;
}
