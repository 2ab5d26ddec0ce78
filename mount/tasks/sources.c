#include "mount/tasks/sources.h"

json_t *sources_local_server(const json_t *config, const char *state_dir)
{
	return json_pack("{s:s, s:o, s:O*}", "provider", "local", "state_dir", json_text(state_dir),
			 "key_file", json_object_get(config, "key_file"));
}

void sources_from_config(const json_t *config, const char *state_dir,
			 struct source sources[PROVIDER_KINDS])
{
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		json_t *source =
			json_object_get(json_object_get(config, "sources"), provider_name(kind));

		sources[kind] = (struct source){
			.server = json_incref(json_object_get(source, "server")),
			.auth = json_incref(json_object_get(source, "auth")),
		};
	}
	sources[PROVIDER_LOCAL].server = sources_local_server(config, state_dir);
	sources[PROVIDER_LOCAL].auth = json_pack("{s:s}", "method", "none");
}
