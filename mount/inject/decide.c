/*
 * Which templates move. One stays if Nomad itself, or anything that runs beside the notifier, needs
 * its file or its variables; and then so does every template that may share a lease with it.
 */
#include "backend/provider/query.h"
#include "mount/inject/task.h"

#include <string.h>

/* Nomad's secrets directory holds 1 MiB, and a spec with its files no more. */
#define LONGEST_TEXTS (512 * 1024UL)

static bool is_among(const char *word, const char *list)
{
	AUTO_FREE char *spaced = xasprintf(" %s ", word);

	return strstr(list, spaced);
}

static bool calls(const struct job_template *template, const char *functions)
{
	for (size_t i = 0; i < template->survey.call_count; i++)
		if (is_among(template->survey.calls[i].function, functions))
			return true;
	return false;
}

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

/* Whether `test` holds for any string in `json`, the names of members included. */
static bool any_text(const json_t *json, bool (*test)(const char *text, const void *context),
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

/* The task as a whole. */

static bool is_injected(const struct job_task *task)
{
	const json_t *config = json_object_get(task->json, "Config");

	EACH_TEMPLATE(template, task)
		if (streq(template->path, INJECT_SPEC))
			return true;
	return json_object_get(json_object_get(task->json, "Env"), "LEASEFS_SPEC") ||
	       any_text(json_object_get(config, "command"), has_part, "leasefs-notify") ||
	       any_text(json_object_get(config, "entrypoint"), has_part, "leasefs-notify");
}

static const char *obstacle_in_task(const struct job_task *task)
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
	    ((*runtime && !is_among(runtime, " runc crun leasefs ")) ||
	     any_text(json_object_get(json_object_get(task->json, "Resources"), "Devices"),
		      has_part, "gpu")))
		return "its task needs another container runtime";
	if (timing_min_healthy(task) >= task_duration(task, "Update", "HealthyDeadline", NEVER))
		return "healthy_deadline leaves an exec task no time to get its secrets";
	return NULL;
}

static const char *obstacle_in_logins(const struct job_task *task,
				      const struct job_template *template)
{
	const json_t *vault = json_object_get(task->json, "Vault");
	const char *cluster = member_text(vault, "Cluster");
	AUTO_FREE char *vault_file = destination_of_identity(task, VAULT_IDENTITY);
	AUTO_FREE char *nomad_file = destination_of_identity(task, NULL);

	if (template->uses_vault &&
	    (*member_text(vault, "Namespace") || (*cluster && !streq(cluster, "default"))))
		return "its vault block names a namespace or a cluster, and a host's leasefs has "
		       "only its own";
	if ((template->uses_vault && !vault_file) || (template->uses_nomad && !nomad_file))
		return "the filepath of its identity is not inside the task";
	return NULL;
}

/* Its file. */

static bool is_in_reach_of_others(const struct job_task *task, const struct job_template *template)
{
	AUTO_FREE char *way_in = xasprintf("../%s", task->name);
	const json_t *other;
	size_t i;

	json_array_foreach(json_object_get(task->group, "Tasks"), i, other)
		if (other != task->json &&
		    (str_after(template->path, "alloc/") ||
		     any_text(json_object_get(other, "Config"), has_part, way_in)))
			return true;
	return false;
}

static const char *obstacle_in_file(const struct job_task *task,
				    const struct job_template *template)
{
	const json_t *config = json_object_get(task->json, "Config");
	const char *base;

	if (!template->path)
		return "its destination is outside the task, or depends on what only the node "
		       "knows";
	if (is_in_reach_of_others(task, template))
		return "the group's other tasks can read its file, and would find only a "
		       "placeholder";
	base = strrchr(template->path, '/') ? strrchr(template->path, '/') + 1 : template->path;
	if (any_text(json_object_get(config, "load"), has_part, base) ||
	    any_text(json_object_get(config, "security_opt"), has_part, base))
		return "the driver itself reads its file";
	return NULL;
}

/* Nomad may run a template from any file, and `file` is given a path on the host. */
static bool may_read_file(const struct job_template *reader, const struct job_template *template)
{
	const char *slash = strrchr(template->path, '/'),
		   *base = slash ? slash + 1 : template->path;

	return strstr(member_text(reader->json, "SourcePath"), base) ||
	       (calls(reader, " file fileExists ") &&
		strstr(member_text(reader->json, "EmbeddedTmpl"), base));
}

/* Its variables. */

static bool sets_variables(const struct job_template *template)
{
	return json_get_bool(template->json, "Envvars");
}

static bool may_set(const struct job_template *template, const char *name, size_t len)
{
	return sets_variables(template) &&
	       (json_object_getn(template->survey.variables, name, len) ||
		(template->survey.computes_variables && !reference_is_nomads(name)));
}

bool decide_expands(const struct job_task *task, const char *name, size_t len)
{
	EACH_TEMPLATE(template, task)
		if (template->moves && may_set(template, name, len))
			return true;
	return false;
}

static bool refers_to_its_variables(const char *text, const void *template)
{
	size_t len;

	for (; (text = reference_find(text, &len)); text += len + 3)
		if (may_set(template, text + 2, len))
			return true;
	return false;
}

/* The first member of `object` that is not among `skipped` and refers to one; or NULL. */
static const char *member_fed_by(const json_t *object, const char *skipped,
				 const struct job_template *template)
{
	const char *key, *first = NULL;
	json_t *member;

	json_object_foreach((json_t *)object, key, member)
		if (!is_among(key, skipped) && (!first || strcmp(key, first) < 0) &&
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
			const char *runs_in = member_text(
				*member_text(check, "TaskName") ? check : service, "TaskName");

			if (!strcasecmp(member_text(check, "Type"), "script") &&
			    (is_own || !*runs_in || streq(runs_in, task_name)))
				return true;
		}
	}
	return false;
}

/* What Nomad starts in an exec task, where no runtime can add the variables; or NULL. */
static const char *runs_beside_notifier(const struct job_task *task)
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

static char *obstacle_in_variables(const struct job_task *task, const struct job_template *template)
{
	const char *member = member_fed_by(json_object_get(task->json, "Config"),
					   " args command entrypoint ", template);

	if (member)
		return xasprintf("its variables feed the driver's %s, which Nomad needs before the "
				 "task starts",
				 member);
	/* Nomad expands these before it reads any template. */
	member = member_fed_by(task->json, " Artifacts Config Env Meta Templates ", template);
	if (member ||
	    any_text(json_object_get(task->group, "Services"), refers_to_its_variables, template))
		return xasprintf("its variables feed the job's %s, which Nomad expands",
				 member ? member : "Services");
	return NULL;
}

/* The later of two templates wins, but the notifier's variables always come last. */
static bool overrides(const struct job_template *later, const struct job_template *template)
{
	const char *name;
	json_t *unused;

	json_object_foreach(later->survey.variables, name, unused)
		if (later > template && sets_variables(later) && sets_variables(template) &&
		    json_object_get(template->survey.variables, name))
			return true;
	return false;
}

/* Only names that are written out can be passed on from Nomad. */
static bool computes_node_attribute(const struct job_template *template)
{
	for (size_t i = 0; i < template->survey.call_count; i++) {
		const struct survey_call *call = &template->survey.calls[i];

		if (is_among(call->function, " env envOrDefault mustEnv ") && !call->is_literal &&
		    call->string &&
		    (reference_is_nomads(call->string) || str_after(call->string, "VAULT_")) &&
		    (!str_after(call->string, "NOMAD_") || str_after(call->string, "NOMAD_TOKEN")))
			return true;
	}
	return false;
}

/* Its leases. */

/* Reading KV version 2 mints nothing. Of any other path that cannot be known without Vault. */
static bool may_mint(const struct survey_call *call)
{
	const char *path = call->string ? call->string + (*call->string == '/') : "";

	return streq(call->function, "pkiCert") ||
	       (is_among(call->function, " secret secretOrNil ") &&
		((call->is_literal && call->has_more) ||
		 !str_after(path + strcspn(path, "/%"), "/data/")));
}

static bool same_path(const struct survey_call *a, const struct survey_call *b)
{
	AUTO_QUERY struct query one = { 0 }, other = { 0 };

	query_init(&one, PROVIDER_VAULT, QUERY_READ, a->string, NULL);
	query_init(&other, PROVIDER_VAULT, QUERY_READ, b->string, NULL);
	return streq(one.key, other.key);
}

static bool may_fetch(const struct job_template *template, const struct survey_call *wanted)
{
	for (size_t i = 0; i < template->survey.call_count; i++) {
		const struct survey_call *call = &template->survey.calls[i];

		if (may_mint(call) &&
		    (!call->is_literal || !wanted->is_literal || same_path(call, wanted)))
			return true;
	}
	return template->is_unseen && template->uses_vault;
}

static bool may_share_lease(const struct job_template *other, const struct job_template *template)
{
	for (size_t i = 0; i < template->survey.call_count; i++)
		if (may_mint(&template->survey.calls[i]) &&
		    may_fetch(other, &template->survey.calls[i]))
			return true;
	return false;
}

/* The two passes. */

static char *obstacle_in_itself(const struct job_task *task, const struct job_template *template)
{
	const char *obstacle = obstacle_in_task(task);
	struct err err;

	if (!obstacle && template->is_unseen)
		obstacle =
			"its source is a file, which may use a secret and cannot be seen from here";
	if (!obstacle && !(obstacle = obstacle_in_logins(task, template)))
		obstacle = obstacle_in_file(task, template);
	if (!obstacle && computes_node_attribute(template))
		obstacle = "it computes the name of something that only Nomad's env function has";
	if (!obstacle && spec_check(task, template, &err) < 0)
		obstacle = err.text;
	return obstacle ? xstrdup(obstacle) : obstacle_in_variables(task, template);
}

static char *obstacle_in_others(const struct job_task *task, const struct job_template *template)
{
	const char *beside = sets_variables(template) ? runs_beside_notifier(task) : NULL;

	if (beside)
		return xasprintf("an exec task's %s would not get its variables", beside);
	EACH_TEMPLATE(other, task) {
		const char *tie = other->moves                       ? NULL
				  : may_share_lease(other, template) ? "may fetch the same lease"
				  : may_read_file(other, template)   ? "reads its file"
				  : overrides(other, template) ? "overrides one of its variables"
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
			changed |= template->moves &&
				   keep(template, obstacle_in_others(task, template));
	}
}

static bool nomad_needs_its_login(const struct job_task *task)
{
	const json_t *secret;
	size_t i;

	EACH_TEMPLATE(template, task) {
		if (template->uses_vault && !template->moves)
			return true;
		if (streq(template->path, "secrets/vault_token") ||
		    (calls(template, " env envOrDefault mustEnv file ") &&
		     (strstr(member_text(template->json, "EmbeddedTmpl"), "\"VAULT_TOKEN\"") ||
		      strstr(member_text(template->json, "EmbeddedTmpl"), "`VAULT_TOKEN`") ||
		      strstr(member_text(template->json, "EmbeddedTmpl"), "/vault_token"))))
			return true;
	}
	json_array_foreach(json_object_get(task->json, "Secrets"), i, secret)
		if (streq(member_text(secret, "Provider"), "vault"))
			return true;
	return runs_beside_notifier(task) || any_text(task->json, has_part, "${VAULT_TOKEN}") ||
	       is_in_reach_of_others(
		       task, &(struct job_template){ .path = (char[]){ "secrets/vault_token" } });
}

void decide(struct job_task *task)
{
	bool has_vault = json_is_object(json_object_get(task->json, "Vault")), any = false;
	size_t bytes = 0;
	struct err err;

	EACH_TEMPLATE(template, task) {
		template->uses_vault =
			template->is_unseen
				? has_vault
				: calls(template, " secret secretOrNil secrets pkiCert ");
		template->uses_nomad =
			calls(template, " nomadVar nomadVarExists nomadVarList nomadVarListSafe ");
		template->moves = template->uses_vault || template->uses_nomad;
	}
	EACH_TEMPLATE(template, task) {
		if (template->moves)
			keep(template, obstacle_in_itself(task, template));
		if (template->moves &&
		    (bytes += json_string_length(json_object_get(template->json, "EmbeddedTmpl"))) >
			    LONGEST_TEXTS)
			keep(template,
			     xstrdup("the task's templates are larger than the limit of 512 KiB"));
	}
	keep_dependants(task);
	task->replaces_vault =
		has_vault && task_moves_users_of(task, true) && !nomad_needs_its_login(task);
	EACH_TEMPLATE(template, task)
		any |= template->moves;
	if (any && spec_check(task, NULL, &err) < 0)
		EACH_TEMPLATE(template, task)
			keep(template, xstrdup(err.text));
}
