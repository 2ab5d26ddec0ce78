/* How Nomad reads a job. */
#include "mount/inject/task.h"

#include <ctype.h>
#include <string.h>

const char *reference_find(const char *text, size_t *len)
{
	for (; (text = strstr(text, "${")); text += 2) {
		const char *end = text + 2;

		while (isalnum((unsigned char)*end) || *end == '_' || *end == '-' || *end == '.')
			end++;
		*len = (size_t)(end - text) - 2;
		if (*len && *end == '}')
			return text;
	}
	return NULL;
}

bool reference_is_plain(const char *text, const char *at)
{
	size_t len;

	return (at == text || at[-1] != '$') && reference_find(at, &len) == at &&
	       !str_after(at, "${env.");
}

bool reference_is_nomads(const char *name)
{
	static const char *const prefixes[] = { "NOMAD_", "attr.", "node.", "meta.", "secret." };

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (str_after(name, prefixes[i]))
			return true;
	return false;
}

const char *member_text(const json_t *object, const char *key)
{
	const char *text = json_get_str(object, key);

	return text ? text : "";
}

msec_t member_duration(const json_t *object, const char *key)
{
	return msec_max(json_get_int(object, key, 0) / NANOSECONDS_PER_MS, 0);
}

const char *check_setting(const json_t *service, const json_t *check, const char *key)
{
	return member_text(*member_text(check, key) ? check : service, key);
}

const json_t *task_setting(const struct job_task *task, const char *block, const char *key)
{
	const json_t *const holders[] = { task->json, task->group, task->job };

	for (size_t i = 0; i < ARRAY_LEN(holders); i++) {
		const json_t *value = json_object_get(json_object_get(holders[i], block), key);

		if (value && !json_is_null(value))
			return value;
	}
	return NULL;
}

msec_t task_duration(const struct job_task *task, const char *block, const char *key,
		     msec_t fallback)
{
	const json_t *value = task_setting(task, block, key);

	return json_is_integer(value) ? msec_max(json_integer_value(value) / NANOSECONDS_PER_MS, 0)
				      : fallback;
}

bool task_is_batch(const struct job_task *task)
{
	const char *type = member_text(task->job, "Type");

	return streq(type, "batch") || streq(type, "sysbatch");
}

bool task_is_lasting(const json_t *json)
{
	const json_t *lifecycle = json_object_get(json, "Lifecycle");

	return !*member_text(lifecycle, "Hook") || json_get_bool(lifecycle, "Sidecar");
}

json_t *task_identity(const struct job_task *task, const char *name)
{
	json_t *identity = json_object_get(task->json, "Identity");
	size_t i;

	if (!name && json_is_object(identity))
		return identity;
	json_array_foreach(json_object_get(task->json, "Identities"), i, identity) {
		const char *own = member_text(identity, "Name");

		if (name ? streq(own, name) : !*own || streq(own, "default"))
			return identity;
	}
	return NULL;
}

unsigned task_uses(const struct job_task *task, const struct job_template *only)
{
	unsigned uses = 0;

	EACH_TEMPLATE(template, task)
		if (only ? template == only : template->moves)
			uses |= template->uses;
	return uses;
}

bool task_may_log_in_to_consul(const struct job_task *task)
{
	return json_is_object(json_object_get(task->json, "Consul")) ||
	       json_is_object(json_object_get(task->group, "Consul")) ||
	       task_identity(task, "consul_default");
}
