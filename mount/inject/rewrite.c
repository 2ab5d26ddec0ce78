/* Changes a task, some of whose templates move, so that it starts under the notifier. */
#include "mount/inject/task.h"
#include "mount/ipc/protocol.h"
#include "mount/notify/notify.h"

#include <string.h>

#define HOST_VOLUME "leasefs"
#define VOLUME_PATH "/leasefs"
#define IDENTITY_TTL_MS HOUR
/* Where the exec driver looks for a command, in its order. */
#define EXEC_LOOKUP "/local:/:/usr/local/bin:/usr/bin:/bin"

/* The member `key`, which becomes `empty` if it is unset. It takes `empty`. */
static json_t *ensure(json_t *object, const char *key, json_t *empty)
{
	json_t *member = json_object_get(object, key);

	if (member && json_typeof(member) == json_typeof(empty)) {
		json_decref(empty);
		return member;
	}
	json_object_set_new(object, key, empty);
	return empty;
}

static void add_to(json_t *object, const char *key, json_t *element)
{
	json_array_append_new(ensure(object, key, json_array()), element);
}

static void constrain(struct job_task *task, const char *attribute, const char *operand,
		      const char *value)
{
	add_to(task->json, "Constraints",
	       json_pack("{s:s, s:s, s:s}", "LTarget", attribute, "Operand", operand, "RTarget",
			 value));
}

/* Only under Nomad's own name for it does the identity have the claims that existing roles bind. */
static void add_logins(struct job_task *task)
{
	json_t *vault = json_object_get(task->json, "Vault");
	unsigned uses = task_uses(task, NULL);

	if (uses & USES_VAULT) {
		if (!task_identity(task, VAULT_IDENTITY))
			add_to(task->json, "Identities",
			       json_pack("{s:s, s:[o], s:I}", "Name", VAULT_IDENTITY, "Audience",
					 json_text(task->options->audience), "TTL",
					 (json_int_t)IDENTITY_TTL_MS * NANOSECONDS_PER_MS));
		json_object_set(task_identity(task, VAULT_IDENTITY), "File", json_true());
	}
	if (uses & USES_NOMAD) {
		if (!task_identity(task, NULL))
			json_object_set_new(task->json, "Identity", json_object());
		json_object_set(task_identity(task, NULL), "File", json_true());
	}
	if (uses & USES_CONSUL)
		json_array_append_new(
			task->notes,
			json_sprintf("its nodes need `leasefs-setup consul`, and it asks Consul %s",
				     task_may_log_in_to_consul(task)
					     ? "with its own token, if Nomad gives it one"
					     : "anonymously, never with an agent's token"));
	if (task->replaces_vault && task->options->keep_vault)
		json_object_update_new(vault, json_pack("{s:b, s:b, s:s}", "Env", false,
							"DisableFile", true, "ChangeMode", "noop"));
	else if (task->replaces_vault)
		json_object_set(task->json, "Vault", json_null());
}

/* Escapes the references in `words` that are for the notifier to expand. Returns how many. */
static size_t hand_over(const struct job_task *task, json_t *words)
{
	const char *text = json_digits(words) ? NULL : json_string_value(words), *start = text;
	AUTO_BUF struct buf out = { 0 };
	size_t count = 0, len, i;
	json_t *word;

	json_array_foreach(words, i, word)
		count += hand_over(task, word);
	if (!text || strlen(text) != json_string_length(words))
		return count;
	for (const char *at; (at = reference_find(text, &len)); text = at + 2) {
		bool is_ours =
			reference_is_plain(start, at) && variables_expands(task, at + 2, len);

		buf_add(&out, text, (size_t)(at - text));
		buf_add_str(&out, is_ours ? "$" NOTIFY_REFERENCE : "${");
		count += is_ours;
	}
	buf_add_str(&out, text);
	json_string_set(words, buf_str(&out));
	return count;
}

static bool hand_over_variables(const struct job_task *task, json_t *config)
{
	return hand_over(task, json_object_get(config, "entrypoint")) +
	       hand_over(task, json_object_get(config, "command")) +
	       hand_over(task, json_object_get(config, "args"));
}

/* Asking for it keeps the group off nodes that lack it. Returns its name within the group. */
static char *add_volume(struct job_task *task)
{
	json_t *volumes = ensure(task->group, "Volumes", json_object());

	for (unsigned taken = 0;; taken++) {
		AUTO_FREE char *name =
			taken ? xasprintf(HOST_VOLUME "-%u", taken) : xstrdup(HOST_VOLUME);
		const json_t *volume = json_object_get(volumes, name);

		if (!volume)
			json_object_set_new(volumes, name,
					    json_pack("{s:s, s:s, s:s, s:b}", "Name", name, "Type",
						      "host", "Source", HOST_VOLUME, "ReadOnly",
						      true));
		if (!volume || (streq(member_text(volume, "Type"), "host") &&
				streq(member_text(volume, "Source"), HOST_VOLUME)))
			return xstrdup(name);
	}
}

static void rewrite_container(struct job_task *task, json_t *config)
{
	static const char *const plain_runtimes[] = { "/usr/bin/crun", "/usr/bin/runc",
						      "/usr/sbin/runc" };
	json_t *environment = ensure(task->json, "Env", json_object());
	const char *user = member_text(task->json, "User");

	json_object_set_new(environment, "LEASEFS_SPEC", json_string("/" INJECT_SPEC));
	if (hand_over_variables(task, config))
		json_object_set_new(environment, "LEASEFS_EXPAND", json_string("1"));
	if (task->driver == DRIVER_DOCKER) {
		json_object_set_new(config, "runtime", json_string("leasefs"));
		constrain(task, "${attr.driver.docker.runtimes}", "set_contains", "leasefs");
	} else {
		free(add_volume(task));
		/* Older drivers do not report Podman's runtime, and only != passes without it. */
		for (size_t i = 0; i < ARRAY_LEN(plain_runtimes); i++)
			constrain(task, "${attr.driver.podman.ociRuntime}",
				  "!=", plain_runtimes[i]);
		json_array_append_new(
			task->notes,
			json_string("leasefs-runtime must be Podman's default runtime, "
				    "or the task runs on placeholders"));
	}
	if (user[strspn(user, "0123456789")] && !strchr(user, ':') && !streq(user, "root") &&
	    !streq(user, "nobody"))
		json_array_append_new(
			task->notes,
			json_sprintf("if the host has a user %s too, it must have the image's uid, "
				     "since Nomad gives the task's identity to it alone; a number "
				     "avoids that",
				     user));
}

/* The driver would have made the command executable. The notifier can do so only for its own files.
 */
static void allow_command(struct job_task *task, const char *command)
{
	AUTO_FREE char *in_local = xasprintf("local/%s", command);
	AUTO_FREE char *first = destination_resolve(task, in_local),
		       *second = destination_resolve(task, command);
	json_t *artifact;
	size_t i;

	EACH_TEMPLATE(template, task) {
		const char *perms = member_text(template->json, "Perms");

		if (!template->path ||
		    (!streq(template->path, first) && !streq(template->path, second)))
			continue;
		json_object_set_new(
			template->json, "Perms",
			json_sprintf("%04lo", (*perms ? strtoul(perms, NULL, 8) : 0644) | 0111));
		return;
	}
	if (str_after(command, "/bin/") || str_after(command, "/usr/"))
		return;
	json_array_foreach(json_object_get(task->json, "Artifacts"), i, artifact)
		json_object_set(artifact, "Chown", json_true());
	if (i)
		json_array_append_new(
			task->notes,
			json_string("its artifacts get chown = true, so that its command "
				    "can still be made executable"));
}

/* A task without its secrets must have failed before Nomad takes it for healthy. */
static void hold_deployment(struct job_task *task)
{
	msec_t healthy = timing_min_healthy(task), startup = timing_startup(task);
	bool raised = task_duration(task, "Update", "MinHealthyTime", healthy) < healthy;
	AUTO_BUF struct buf note = { 0 };
	char text[CLOCK_TEXT_SIZE];

	if (raised)
		json_object_set_new(ensure(task->group, "Update", json_object()), "MinHealthyTime",
				    json_integer(healthy * NANOSECONDS_PER_MS));
	else if (!startup)
		return;
	buf_printf(&note, "min_healthy_time is %s%s, ", raised ? "raised to " : "",
		   clock_format_duration(healthy, text));
	if (startup)
		buf_printf(&note, "and startup_timeout is set below it, to %s, ",
			   clock_format_duration(startup, text));
	buf_add_str(&note, "so that a missing secret fails the deployment");
	json_array_append_new(task->notes, json_string(buf_str(&note)));
}

static void rewrite_exec(struct job_task *task, json_t *config)
{
	AUTO_FREE char *volume = add_volume(task);
	json_t *args = json_pack("[s, s, s, s, s, s, s, s]", "--socket",
				 VOLUME_PATH "/" SANDBOX_SOCKET_NAME, "--spec", "/" INJECT_SPEC,
				 "--at", "/" INJECT_DIRECTORY "-task", "--lookup", EXEC_LOOKUP);

	/* The spec's own does not count until the daemon has answered. */
	if (timing_startup(task))
		json_array_append_new(
			args, json_sprintf("--timeout=%lldms", (long long)timing_startup(task)));
	if (hand_over_variables(task, config))
		json_array_append_new(args, json_string("--expand"));
	json_array_append_new(args, json_string("--"));
	json_array_append(args, json_object_get(config, "command"));
	json_array_extend(args, json_object_get(config, "args"));
	json_object_set_new(config, "args", args);
	json_object_set_new(config, "command", json_string(VOLUME_PATH "/" NOTIFIER_NAME));
	add_to(task->json, "VolumeMounts",
	       json_pack("{s:s, s:s, s:b}", "Volume", volume, "Destination", VOLUME_PATH,
			 "ReadOnly", true));
}

void rewrite(struct job_task *task)
{
	json_t *config = ensure(task->json, "Config", json_object());

	if (task->driver == DRIVER_EXEC)
		allow_command(task, member_text(config, "command"));
	json_object_set_new(task->json, "Templates", spec_templates(task));
	if (restarts_apply(task))
		restarts_rewrite(task);
	add_logins(task);
	if (task->driver == DRIVER_EXEC)
		rewrite_exec(task, config);
	else
		rewrite_container(task, config);
	hold_deployment(task);
}
