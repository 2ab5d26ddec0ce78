/* The host's files that a configuration has its providers read. */
#include "mount/config/config.h"

void config_each_provider_file(const json_t *json, host_file_found *found, void *context)
{
	const json_t *task;
	size_t i;

	if (json_get_bool(json, "sandboxed"))
		return;
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		const char *name = provider_name(kind);
		const json_t *source = json_object_get(json_object_get(json, "sources"), name);

		provider_each_file(kind, json_object_get(source, "server"),
				   json_object_get(source, "auth"), found, context);
		provider_each_file(kind, NULL, json_object_get(json_object_get(json, "auth"), name),
				   found, context);
	}
	json_array_foreach(json_object_get(json, "tasks"), i, task)
		config_each_provider_file(task, found, context);
}
