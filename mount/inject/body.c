/* The attributes and blocks of an injected task's spec, from those of its job. */
#include "backend/base/digest.h"
#include "backend/base/limits.h"
#include "mount/config/config.h"
#include "mount/inject/task.h"

#include <ctype.h>
#include <string.h>

/* Text in a spec. */

/* Text in a spec; NULL for what is empty or no string. */
static json_t *as_text(const json_t *value)
{
	AUTO_BUF struct buf out = { 0 };

	if (json_is_string(value) && !json_digits(value))
		config_escape(&out, json_string_value(value), json_string_length(value));
	return out.len ? json_stringn(out.data, out.len) : NULL;
}

static json_t *member_as_text(const json_t *object, const char *key)
{
	return as_text(json_object_get(object, key));
}

static json_t *duration(msec_t ms)
{
	return ms % SECOND ? json_sprintf("%lldms", (long long)ms)
			   : json_sprintf("%llds", (long long)(ms / SECOND));
}

static json_t *member_as_duration(const json_t *object, const char *key, msec_t least)
{
	msec_t ms = json_get_int(object, key, -NANOSECONDS_PER_MS) / NANOSECONDS_PER_MS;

	return ms >= least ? duration(ms) : NULL;
}

static json_t *flag(bool on)
{
	return on ? json_true() : NULL;
}

static json_t *member_as_id(const json_t *object, const char *key)
{
	return json_get_int(object, key, -1) >= 0 ? json_integer(json_get_int(object, key, -1))
						  : NULL;
}

/* The spec expands ${NAME}. */
static json_t *as_path(const char *prefix, const char *path, json_t *names)
{
	AUTO_BUF struct buf out = { 0 };
	size_t len;

	buf_add_str(&out, prefix);
	for (const char *at; (at = reference_find(path, &len)); path = at + len + 3) {
		config_escape(&out, path, (size_t)(at - path));
		buf_add(&out, at, len + 3);
		json_object_setn(names, at + 2, len, json_true());
	}
	config_escape(&out, path, strlen(path));
	return json_string(buf_str(&out));
}

/* A block is named by its whole path. The spec drops one leading "local/". */
static json_t *destination(const char *path, json_t *names)
{
	return as_path("local/", path, names);
}

/* Blocks. */

char *body_source_path(const struct job_task *task, const struct job_template *template)
{
	char *path = xasprintf(INJECT_DIRECTORY "/%zu-%.*s", (size_t)(template - task->templates),
			       LONGEST_SLUG, template->path);

	for (char *at = path + strlen(INJECT_DIRECTORY "/"); *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '.')
			*at = '-';
	return path;
}

static json_t *script_of(const json_t *script)
{
	json_t *args, *arg;
	size_t i;

	if (!json_is_object(script))
		return NULL;
	args = json_array();
	json_array_foreach(json_object_get(script, "Args"), i, arg)
		json_array_append_new(args,
				      json_string_length(arg) ? as_text(arg) : json_string(""));
	return json_pack("{s:o*, s:o, s:o*, s:o*, s:o*}", "command",
			 member_as_text(script, "Command"), "args", args, "timeout",
			 member_as_duration(script, "Timeout", 1), "fail_on_error",
			 flag(json_get_bool(script, "FailOnError")), "run_on_first_render",
			 flag(json_get_bool(script, "RunOnFirstRender")));
}

static json_t *wait_of(const json_t *wait)
{
	if (!json_is_object(wait))
		return NULL;
	return json_pack("{s:o*, s:o*}", "min", member_as_duration(wait, "Min", 0), "max",
			 member_as_duration(wait, "Max", 1));
}

static json_t *or_else(json_t *value, const char *fallback)
{
	return value ? value : json_string(fallback);
}

/* A template and a `vault` block say this in the same words. */
static void add_change(json_t *block, const json_t *from)
{
	json_object_set_new(block, "change_mode",
			    or_else(member_as_text(from, "ChangeMode"), "restart"));
	if (streq(member_text(from, "ChangeMode"), "signal"))
		json_object_set_new(block, "change_signal",
				    or_else(member_as_text(from, "ChangeSignal"), "SIGHUP"));
}

static json_t *written_blocks(const struct job_template *template, json_t *names)
{
	json_t *blocks = json_array(), *path;
	const char *on_host;

	json_object_foreach(template->written, on_host, path)
		json_array_append_new(blocks, json_pack("{s:o, s:o, s:b}", "path",
							as_path("", on_host, names), "destination",
							destination(json_string_value(path), names),
							"placeholder", true));
	return blocks;
}

/* Where leasefs's defaults differ from Nomad's, Nomad's are written out. */
static json_t *template_block(const struct job_task *task, const struct job_template *template,
			      json_t *names)
{
	AUTO_FREE char *source = body_source_path(task, template);
	const json_t *json = template->json;
	json_t *block = json_pack(
		"{s:o, s:o, s:b, s:o, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:b, s:o*, s:o*, s:o*}",
		"destination", destination(template->path, names), "source",
		json_sprintf("/%s", source), "placeholder", true, "perms",
		or_else(member_as_text(json, "Perms"), "0644"), "uid", member_as_id(json, "Uid"),
		"gid", member_as_id(json, "Gid"), "env", flag(json_get_bool(json, "Envvars")),
		"once", flag(json_get_bool(json, "Once")), "left_delimiter",
		member_as_text(json, "LeftDelim"), "right_delimiter",
		member_as_text(json, "RightDelim"), "error_on_missing_key",
		json_get_bool(json, "ErrMissingKey"), "splay", member_as_duration(json, "Splay", 0),
		"wait", wait_of(json_object_get(json, "Wait")), "change_script",
		streq(member_text(json, "ChangeMode"), "script")
			? script_of(json_object_get(json, "ChangeScript"))
			: NULL);

	add_change(block, json);
	if (json_object_size(template->written))
		json_object_set_new(block, "write_to_file", written_blocks(template, names));
	return block;
}

bool body_has_token_file(const struct job_task *task)
{
	return task->replaces_vault &&
	       !json_get_bool(json_object_get(task->json, "Vault"), "DisableFile");
}

static bool has_token_variable(const struct job_task *task)
{
	return task->replaces_vault &&
	       !json_is_false(json_object_get(json_object_get(task->json, "Vault"), "Env"));
}

bool body_has_token(const struct job_task *task)
{
	return has_token_variable(task) || body_has_token_file(task);
}

static json_t *token_block(const struct job_task *task)
{
	const json_t *vault = json_object_get(task->json, "Vault");
	json_t *block;

	if (!body_has_token(task))
		return NULL;
	block = json_pack("{s:s, s:s*, s:o*, s:s*, s:s}", "destination", "local/" TOKEN_PATH, "env",
			  has_token_variable(task) ? "VAULT_TOKEN" : NULL, "placeholder",
			  flag(body_has_token_file(task)), "perms",
			  body_has_token_file(task) ? "0644" : NULL, "splay", "0s");
	add_change(block, vault);
	if (json_get_bool(vault, "AllowTokenExpiration"))
		json_object_set_new(block, "change_mode", json_string("noop"));
	return block;
}

static json_t *own_text(const char *text)
{
	AUTO_JSON json_t *value = json_string(text ? text : "");

	return as_text(value);
}

static json_t *vault_login(const struct job_task *task)
{
	AUTO_FREE char *file = destination_of_identity(task, VAULT_IDENTITY);

	return json_pack("{s:{s:{s:o*, s:o*, s:o*}}}", "auth", "jwt", "mount",
			 own_text(task->options->auth_mount), "role",
			 member_as_text(json_object_get(task->json, "Vault"), "Role"), "file",
			 own_text(file));
}

static json_t *nomad_login(const struct job_task *task)
{
	AUTO_FREE char *file = destination_of_identity(task, NULL);

	return json_pack("{s:o*}", "token_file", own_text(file));
}

static void note_env_calls(const struct job_template *template, json_t *names)
{
	for (size_t i = 0; i < template->survey.call_count; i++) {
		const struct survey_call *call = &template->survey.calls[i];
		bool has_default = streq(call->function, "envOrDefault");

		if (call->is_literal && (call->uses & USES_ENV) && *call->string &&
		    !strchr(call->string, '=') && text_is_printable(call->string) &&
		    (has_default || !json_object_get(names, call->string)))
			json_object_set(names, call->string, json_boolean(!has_default));
	}
}

/* The daemon keeps each job's groups apart. */
static json_t *group_name(const struct job_task *task)
{
	const char *name = member_text(task->group, "Name");

	if (*name && strlen(name) <= LIMIT_GROUP_NAME_BYTES && text_is_printable(name))
		return own_text(name);
	return json_string(digest_bytes(NULL, name, strlen(name)).hex);
}

static json_t *restart_attributes(const struct job_task *task, json_t *names)
{
	json_t *ready = ready_probe(task, names);
	int64_t size = restarts_group_size(task);
	msec_t drain = restarts_drain(task);

	json_object_set_new(ready, "timeout", duration(timing_ready(task)));
	return json_pack("{s:o*, s:o*, s:o*, s:s*, s:o*}", "ready", ready, "restart_group",
			 size ? group_name(task) : NULL, "restart_group_size",
			 size ? json_integer(size) : NULL, "restart_by",
			 restarts_by_nomad(task) ? "nomad" : NULL, "shutdown_delay",
			 drain ? duration(drain) : NULL);
}

json_t *body_of(const struct job_task *task, const struct job_template *only, json_t *names)
{
	unsigned uses = task_uses(task, only);
	json_t *blocks = json_array(), *body;

	EACH_TEMPLATE(template, task) {
		if (only ? template != only : !template->moves)
			continue;
		note_env_calls(template, names);
		json_array_append_new(blocks, template_block(task, template, names));
	}
	body = json_pack("{s:o, s:o*, s:o, s:o*, s:o*, s:o*, s:o*, s:o}", "linger",
			 duration(timing_linger(task)), "startup_timeout",
			 timing_startup(task) ? duration(timing_startup(task)) : NULL,
			 "kill_signal",
			 or_else(member_as_text(task->json, "KillSignal"),
				 task->driver == DRIVER_EXEC ? "SIGINT" : "SIGTERM"),
			 "kill_timeout", member_as_duration(task->json, "KillTimeout", 1), "vault",
			 uses & USES_VAULT ? vault_login(task) : NULL, "nomad",
			 uses & USES_NOMAD ? nomad_login(task) : NULL, "token",
			 only ? NULL : token_block(task), "template", blocks);
	if (!only && restarts_apply(task))
		json_object_update_new(body, restart_attributes(task, names));
	return body;
}
