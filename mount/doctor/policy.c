/* The least Vault policy for what was examined, and the Nomad policy for the host's token. */
#include "mount/doctor/doctor.h"

#include "backend/base/text.h"
#include "backend/provider/nomad/control.h"

#include <string.h>

/* To Vault these lines are comments. */
#define NOMAD "#nomad "
#define TO_RESTART NOMAD "  capabilities = [\"read-job\", \"alloc-lifecycle\"]\n"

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

static bool has_group(const json_t *config)
{
	const json_t *task;
	size_t i;

	json_array_foreach(json_object_get(config, "tasks"), i, task)
		if (json_get_str(task, "restart_group"))
			return true;
	return false;
}

/* Of the rules for a namespace only the closest counts, so that of the locks repeats the rights. */
static void print_for_nomad(const json_t *config, FILE *out, const char *separator)
{
	const json_t *server = json_object_get(
		json_object_get(json_object_get(config, "sources"), "nomad"), "server");
	const char *space = json_get_str(server, "namespace");
	bool restarts = json_get_str(config, "sandbox_socket");
	AUTO_BUF struct buf quoted = { 0 };

	if (!server || (!restarts && !has_group(config)))
		return;
	space = space && *space ? space : "default";
	text_add_json_string(&quoted, space, strlen(space));
	fprintf(out,
		"%s# The least Nomad policy for the host's token, for restart_group%s. To apply "
		"it:\n"
		"#   leasefs doctor --policy | sed -n 's/^" NOMAD
		"//p' | nomad acl policy apply leasefs -\n",
		separator, restarts ? " and restart_by" : "");
	if (restarts)
		fputs(NOMAD "agent { policy = \"read\" }\n" NOMAD
			    "namespace \"*\" {\n" TO_RESTART NOMAD "}\n",
		      out);
	fprintf(out, NOMAD "namespace %s {\n%s", buf_str(&quoted), restarts ? TO_RESTART : "");
	fputs(NOMAD "  variables {\n", out);
	fputs(NOMAD "    path \"" NOMAD_LOCKS "*\" { capabilities = [\"write\", \"destroy\"] }\n",
	      out);
	fputs(NOMAD "  }\n" NOMAD "}\n", out);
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
	print_for_nomad(doctor->config, out, separator);
}
