#include "mount/config/reader.h"

#include <string.h>

bool config_is_credential(const char *variable)
{
	/* NOMAD_TOKEN_name holds a named workload identity. */
	static const char *const prefixes[] = {
		"VAULT_TOKEN=", "BAO_TOKEN=", "NOMAD_TOKEN=",    "NOMAD_TOKEN_",
		"VAULT_MFA=",   "BAO_MFA=",   "NOMAD_HTTP_AUTH="
	};

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (str_after(variable, prefixes[i]))
			return true;
	return false;
}

const char *environment_get(char *const *environment, const char *name)
{
	for (; environment && *environment; environment++) {
		const char *rest = str_after(*environment, name);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

json_t *environment_inherit(char *const *environment)
{
	json_t *env = json_object();

	for (; environment && *environment; environment++) {
		const char *variable = *environment;
		size_t len = strcspn(variable, "=");

		/* The first counts, as for getenv(). jansson drops a name that is no UTF-8. */
		if (len && variable[len] && !config_is_credential(variable) &&
		    !json_object_getn(env, variable, len))
			json_object_setn_new(env, variable, len,
					     json_string_nocheck(variable + len + 1));
	}
	return env;
}
