#include "backend/provider/provider.h"

static struct provider *(*const openers[PROVIDER_KINDS])(json_t *server) = {
	[PROVIDER_LOCAL] = local_open,
	[PROVIDER_VAULT] = vault_open,
	[PROVIDER_NOMAD] = nomad_open,
};

struct provider *provider_open(json_t *server)
{
	enum provider_kind kind;

	if (!provider_parse(json_get_str(server, "provider"), &kind))
		kind = PROVIDER_LOCAL;
	return openers[kind](server);
}
