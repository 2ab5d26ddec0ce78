/* The least Vault policy for what was examined. */
#include "mount/doctor/doctor.h"

#include <string.h>

bool policy_is_pattern(const char *path)
{
	AUTO_FREE char *framed = xasprintf("/%s/", path);

	return strchr(path, '*') || strstr(framed, "/+/") || strstr(path, "{{");
}

void policy_withhold(struct identity *identity, const char *path)
{
	if (!json_object_get(identity->grants, path))
		json_object_set_nocheck(identity->grants, path, json_null());
}

void policy_grant(struct identity *identity, const char *path, const char *capability,
		  const char *note)
{
	json_t *grant = json_object_get(identity->grants, path);

	if (!json_is_object(grant)) {
		grant = json_pack("{s:{}, s:s*}", "capabilities", "note", note);
		json_object_set_new_nocheck(identity->grants, path, grant);
	}
	json_object_set_new(json_object_get(grant, "capabilities"), capability, json_true());
}

static void print_grant(FILE *out, const char *path, const json_t *grant)
{
	const char *note = json_get_str(grant, "note"), *capability, *separator = "";
	AUTO_JSON json_t *text = json_text(path);
	AUTO_BUF struct buf quoted = { 0 };
	json_t *unused;

	json_write(&quoted, text);
	if (json_is_null(grant)) {
		fprintf(out, "# NOT GRANTED: %s would be a pattern here, and match other paths\n",
			buf_str(&quoted));
		return;
	}
	fprintf(out, "path %s { capabilities = [", buf_str(&quoted));
	json_object_foreach(json_object_get(grant, "capabilities"), capability, unused) {
		fprintf(out, "%s\"%s\"", separator, capability);
		separator = ", ";
	}
	fprintf(out, "] }%s%s\n", note ? " # " : "", note ? note : "");
}

void policy_print(const struct doctor *doctor, FILE *out)
{
	const char *path, *separator = out == doctor->report.out ? "\n" : "";
	json_t *grant;

	for (const struct identity *identity = doctor->identities; identity;
	     identity = identity->next) {
		if (!json_object_size(identity->grants))
			continue;
		fprintf(out, "%s# The least Vault policy for %s%s, beside Vault's default policy\n",
			separator, identity->task ? "the login of task " : "the host's login",
			identity->task ? identity->task : "");
		json_object_foreach(identity->grants, path, grant)
			print_grant(out, path, grant);
		separator = "\n";
	}
}
