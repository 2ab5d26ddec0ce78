#include "mount/register/identity.h"

#include "backend/provider/nomad/identity.h"
#include "mount/register/nomad_keys.h"

#include <sodium.h>
#include <string.h>

bool sandbox_identity_prove(struct task_spec *spec)
{
	AUTO_JSON json_t *keys = nomad_keys_get(), *proven = json_object(),
			 *members = json_object();
	bool decided = true;

	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		const char *token = json_get_str(spec->auth[kind], "value");
		json_t *identity = NULL;

		decided &= !token || nomad_identity_verify(token, keys, clock_wall(), &identity) !=
					     PROOF_LACKS_KEY;
		if (!identity)
			continue;
		if (!json_object_size(proven))
			json_object_set(members, "labels", json_object_get(identity, "labels"));
		json_object_set_new(proven, provider_name(kind), identity);
		json_object_set(members, "proven", proven);
	}
	task_spec_amend(spec, members);
	return decided;
}

static bool same_login(const struct task_spec *last, const struct task_spec *next,
		       enum provider_kind kind)
{
	const char *old = json_get_str(last->auth[kind], "value"),
		   *new = json_get_str(next->auth[kind], "value");

	if (!old || !new)
		return old == new;
	return (strlen(old) == strlen(new) && sodium_memcmp(old, new, strlen(old)) == 0) ||
	       json_equal(
		       json_object_get(json_object_get(last->json, "proven"), provider_name(kind)),
		       json_object_get(json_object_get(next->json, "proven"), provider_name(kind)));
}

bool sandbox_identity_same(const struct task_spec *last, const struct task_spec *next)
{
	bool has_login = false;

	if (last->uid != next->uid ||
	    strncmp(last->name, next->name, strcspn(last->name, "@") + 1) != 0)
		return false;
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		if (!same_login(last, next, kind))
			return false;
		has_login |= last->auth[kind] != NULL;
	}
	return has_login;
}
