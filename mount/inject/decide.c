/*
 * Which templates move. One stays if Nomad itself, or anything that runs beside the notifier, needs
 * its file or its variables; and then so does every template that may share a lease with it.
 */
#include "mount/inject/task.h"

#include <string.h>

/* Nomad's secrets directory holds 1 MiB, and a spec with its files no more. */
#define LONGEST_TEXTS (512 * 1024UL)

/* Takes `reason`, which may be NULL. Returns whether that keeps a template that was to move. */
static bool keep(struct job_template *template, char *reason)
{
	if (!reason || !template->moves) {
		free(reason);
		return false;
	}
	template->moves = false;
	template->reason = reason;
	return true;
}

/* The task as a whole. */

static bool is_injected(const struct job_task *task)
{
	const json_t *config = json_object_get(task->json, "Config");

	EACH_TEMPLATE(template, task)
		if (streq(template->path, INJECT_SPEC))
			return true;
	return json_object_get(json_object_get(task->json, "Env"), "LEASEFS_SPEC") ||
	       any_text_has(json_object_get(config, "command"), "leasefs-notify") ||
	       any_text_has(json_object_get(config, "entrypoint"), "leasefs-notify");
}

static const char *reason_in_task(const struct job_task *task)
{
	const json_t *config = json_object_get(task->json, "Config");
	const char *driver = member_text(task->json, "Driver"),
		   *runtime = member_text(config, "runtime");

	for (size_t i = 0; i < task->options->left_task_count; i++)
		if (streq(task->options->left_tasks[i], task->name))
			return "--leave names its task";
	if (is_injected(task))
		return "its task is on leasefs already";
	if (streq(driver, "raw_exec"))
		return "a raw_exec task has no mount namespace for its files";
	if (streq(driver, "java"))
		return "the java driver has no command for the notifier to go before; under exec "
		       "it can move";
	if (task->driver == DRIVER_OTHER)
		return "only tasks of the docker, podman and exec drivers can move";
	if (task->driver == DRIVER_EXEC && !*member_text(config, "command"))
		return "its task has no command";
	if (task->driver == DRIVER_DOCKER &&
	    ((*runtime && !text_has_word(" runc crun leasefs ", runtime)) ||
	     any_text_has(json_object_get(json_object_get(task->json, "Resources"), "Devices"),
			  "gpu")))
		return "its task needs another container runtime";
	if (timing_min_healthy(task) >= task_duration(task, "Update", "HealthyDeadline", NEVER))
		return "healthy_deadline leaves its task no time to get its secrets";
	return NULL;
}

static bool names_another_server(const json_t *block)
{
	const char *cluster = member_text(block, "Cluster");

	return *member_text(block, "Namespace") || (*cluster && !streq(cluster, "default"));
}

static const char *reason_in_consul(const struct job_task *task)
{
	bool sets_token =
		json_object_get(json_object_get(task->json, "Env"), CONSUL_TOKEN_VARIABLE);

	/* A task's block inherits from its group's. */
	if (names_another_server(json_object_get(task->json, "Consul")) ||
	    names_another_server(json_object_get(task->group, "Consul")) ||
	    *member_text(task->job, "ConsulNamespace"))
		return "its job names a Consul namespace or cluster, and a host's leasefs has only "
		       "its own";
	EACH_TEMPLATE(template, task)
		sets_token |= variables_set_by(template) &&
			      json_object_get(template->survey.variables, CONSUL_TOKEN_VARIABLE);
	if (sets_token && task_may_log_in_to_consul(task))
		return "its task sets " CONSUL_TOKEN_VARIABLE
		       ", which could be taken for the token of Nomad's login";
	return NULL;
}

static const char *reason_in_logins(const struct job_task *task,
				    const struct job_template *template)
{
	bool uses_vault = template->uses & USES_VAULT, uses_nomad = template->uses & USES_NOMAD;
	AUTO_FREE char *vault_file = destination_of_identity(task, VAULT_IDENTITY);
	AUTO_FREE char *nomad_file = destination_of_identity(task, NULL);

	if (uses_vault && names_another_server(json_object_get(task->json, "Vault")))
		return "its vault block names a namespace or a cluster, and a host's leasefs has "
		       "only its own";
	if ((uses_vault && !vault_file) || (uses_nomad && !nomad_file))
		return "the filepath of its identity is not inside the task";
	return template->uses & USES_CONSUL ? reason_in_consul(task) : NULL;
}

/* Its files. */

static bool is_prestart(const json_t *json)
{
	return streq(member_text(json_object_get(json, "Lifecycle"), "Hook"), "prestart");
}

static bool is_in_reach_of_others(const struct job_task *task, const char *path)
{
	AUTO_FREE char *way_in = xasprintf("../%s", task->name);
	const json_t *other;
	size_t i;

	json_array_foreach(json_object_get(task->group, "Tasks"), i, other) {
		/* Nomad writes none of this task's files until then. */
		bool ends_first =
			is_prestart(other) && !task_is_lasting(other) && !is_prestart(task->json);

		if (other != task->json && !ends_first &&
		    (str_after(path, "alloc/") ||
		     any_text_has(json_object_get(other, "Config"), way_in)))
			return true;
	}
	return false;
}

static const char *reason_in_file(const struct job_task *task, const char *path)
{
	const json_t *config = json_object_get(task->json, "Config");

	if (!path)
		return "its destination is outside the task, or depends on what only the node "
		       "knows";
	if (is_in_reach_of_others(task, path))
		return "the group's other tasks can read its file, and would find only a "
		       "placeholder";
	if (any_text_has(json_object_get(config, "load"), basename(path)) ||
	    any_text_has(json_object_get(config, "security_opt"), basename(path)))
		return "the driver itself reads its file";
	return NULL;
}

static const char *reason_in_files(const struct job_task *task, const struct job_template *template)
{
	const char *reason = reason_in_file(task, template->path), *on_host;
	json_t *path;

	json_object_foreach(template->written, on_host, path)
		if (!reason)
			reason = json_is_string(path)
					 ? reason_in_file(task, json_string_value(path))
					 : "under Nomad, its writeToFile makes a file of the "
					   "host's, outside the task";
	return reason;
}

/* Nomad may run a template from any file, and `file` is given a path on the host. */
static bool may_read_file(const char *path, const void *context)
{
	const struct job_template *reader = context;

	return strstr(member_text(reader->json, "SourcePath"), basename(path)) ||
	       (template_calls(reader, " file fileExists ") &&
		strstr(member_text(reader->json, "EmbeddedTmpl"), basename(path)));
}

static bool may_read_files(const struct job_template *reader, const struct job_template *template)
{
	return may_read_file(template->path, reader) ||
	       any_text(template->written, may_read_file, reader);
}

/* The two passes. */

static char *reason_in_itself(const struct job_task *task, const struct job_template *template)
{
	const char *reason = reason_in_task(task);
	struct err err;

	if (!reason && template->is_unseen)
		reason =
			"its source is a file, which may use a secret and cannot be seen from here";
	if (!reason && !(reason = reason_in_logins(task, template)))
		reason = reason_in_files(task, template);
	if (!reason && variables_computed_from_node(template))
		reason = "it computes the name of something that only Nomad's env function has";
	if (!reason && spec_check(task, template, &err) < 0)
		reason = err.text;
	if (!reason && !template->written)
		reason = "what it gives to writeToFile depends on what only the node knows";
	return reason ? xstrdup(reason) : variables_reason_to_stay(task, template);
}

static char *reason_in_others(const struct job_task *task, const struct job_template *template)
{
	const char *beside = variables_set_by(template) ? variables_unreached(task) : NULL;

	if (beside)
		return xasprintf("an exec task's %s would not get its variables", beside);
	EACH_TEMPLATE(other, task) {
		const char *tie = other->moves                        ? NULL
				  : leases_may_share(other, template) ? "may fetch the same lease"
				  : may_read_files(other, template)   ? "reads its file"
				  : variables_override(other, template)
					  ? "overrides one of its variables"
					  : NULL;

		if (tie)
			return xasprintf("%s stays, and %s", other->destination, tie);
	}
	return NULL;
}

static void keep_dependants(struct job_task *task)
{
	for (bool changed = true; changed;) {
		changed = false;
		EACH_TEMPLATE(template, task)
			changed |=
				template->moves && keep(template, reason_in_others(task, template));
	}
}

static bool nomad_needs_its_login(const struct job_task *task)
{
	const json_t *secret;
	size_t i;

	EACH_TEMPLATE(template, task) {
		if ((template->uses & USES_VAULT) && !template->moves)
			return true;
		if (streq(template->path, TOKEN_PATH) ||
		    (((template->uses & USES_ENV) || template_calls(template, " file ")) &&
		     (strstr(member_text(template->json, "EmbeddedTmpl"), "\"VAULT_TOKEN\"") ||
		      strstr(member_text(template->json, "EmbeddedTmpl"), "`VAULT_TOKEN`") ||
		      strstr(member_text(template->json, "EmbeddedTmpl"), "/vault_token"))))
			return true;
	}
	json_array_foreach(json_object_get(task->json, "Secrets"), i, secret)
		if (streq(member_text(secret, "Provider"), "vault"))
			return true;
	return variables_unreached(task) || any_text_has(task->json, "${VAULT_TOKEN}") ||
	       is_in_reach_of_others(task, TOKEN_PATH);
}

/* Discovery moves only beside a secret. */
static void classify(struct job_template *template, bool has_vault)
{
	template->uses = template->survey.uses;
	if (template->is_unseen && has_vault)
		template->uses |= USES_VAULT | USES_SECRET;
	template->moves = template->uses &USES_SECRET;
}

void decide(struct job_task *task)
{
	bool has_vault = json_is_object(json_object_get(task->json, "Vault"));
	size_t bytes = 0;
	struct err err;

	EACH_TEMPLATE(template, task)
		classify(template, has_vault);
	EACH_TEMPLATE(template, task) {
		if (template->moves)
			keep(template, reason_in_itself(task, template));
		if (template->moves &&
		    (bytes += json_string_length(json_object_get(template->json, "EmbeddedTmpl"))) >
			    LONGEST_TEXTS)
			keep(template,
			     xstrdup("the task's templates are larger than the limit of 512 KiB"));
	}
	keep_dependants(task);
	task->replaces_vault =
		has_vault && (task_uses(task, NULL) & USES_VAULT) && !nomad_needs_its_login(task);
	if (task_uses(task, NULL) && spec_check(task, NULL, &err) < 0) {
		EACH_TEMPLATE(template, task)
			keep(template, xstrdup(err.text));
		task->replaces_vault = false;
	}
}
