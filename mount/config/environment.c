#include "mount/config/reader.h"

#include <string.h>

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
		if (len && variable[len] && !provider_is_credential(variable) &&
		    !json_object_getn(env, variable, len))
			json_object_setn_new(env, variable, len,
					     json_string_nocheck(variable + len + 1));
	}
	return env;
}
