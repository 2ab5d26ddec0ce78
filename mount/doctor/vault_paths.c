/* What the token may do with a Vault path, asked of Vault without using the path. */
#include "mount/doctor/doctor.h"

#include "backend/provider/vault/path.h"

#include <string.h>

enum permission { PERMISSION_UNKNOWN, PERMISSION_GRANTED, PERMISSION_REFUSED };

struct path_check {
	struct report *report;
	struct identity *identity;
	const struct query *query;
	struct vault_mount mount;
	struct vault_route route;
	bool leased;
	json_t *grants; /* the paths that it needs a policy to name, as keys; with notes */
};

static const char *const capabilities[] = {
	[QUERY_READ] = "read",
	[QUERY_LIST] = "list",
	[QUERY_WRITE] = "update",
};

static enum permission permission(struct identity *identity, const char *path,
				  const char *capability)
{
	AUTO_JSON json_t *params = json_pack("{s:[o]}", "paths", json_text(path));
	AUTO_RESULT struct result result = { 0 };
	const json_t *granted, *name;
	size_t index;

	if (identity->provider)
		result = identity_fetch(identity, QUERY_WRITE, "sys/capabilities-self", params);
	granted = json_object_get(json_object_get(result.value, "data"), "capabilities");
	json_array_foreach(granted, index, name)
		if (streq(json_string_value(name), capability) ||
		    streq(json_string_value(name), "root"))
			return PERMISSION_GRANTED;
	return granted ? PERMISSION_REFUSED : PERMISSION_UNKNOWN;
}

/* Only an issued credential would show for certain whether it has a lease. */
static bool gives_leases(const struct path_check *check, const char *type)
{
	static const char *const leaseless[] = { "pki",    "transit", "totp",    "identity",
						 "system", "token",   "approle", "transform" };
	const char *path = check->route.path;

	if (!check->route.may_mint || strstr(path, "/sign/"))
		return false;
	if (!type)
		return strstr(path, "/creds/") || strstr(path, "/sts/");
	for (size_t i = 0; i < ARRAY_LEN(leaseless); i++)
		if (streq(type, leaseless[i]))
			return false;
	return true;
}

static bool find_route(struct path_check *check)
{
	const char *path = check->query->path;
	AUTO_FREE char *asked =
		xasprintf("sys/internal/ui/mounts/%.*s", (int)strcspn(path, "?"), path);
	AUTO_RESULT struct result found = { 0 };

	if (check->identity->provider)
		found = identity_fetch(check->identity, QUERY_READ, asked, NULL);
	check->mount = vault_mount_from(found.value, path);
	if (!vault_route(&check->route, check->query, check->mount))
		return false;
	check->leased =
		gives_leases(check, json_get_str(json_object_get(found.value, "data"), "type"));
	return true;
}

static const char *list_slash(const struct query *query)
{
	return query->kind == QUERY_LIST ? "/" : "";
}

/* Vault hides a mount from a token with no grant on it, so any segment may end a KV v2 mount. */
static void list_grants(struct path_check *check, const char *path)
{
	enum query_kind kind = check->query->kind;
	const char *infix = kind == QUERY_LIST ? "metadata" : "data";

	json_object_set_nocheck(check->grants, path, json_null());
	if (check->mount.len || check->leased || kind == QUERY_WRITE || strstr(path, "/data/") ||
	    strstr(path, "/metadata/"))
		return;
	json_object_set_new_nocheck(check->grants, path, json_string("unless on KV version 2"));
	for (const char *rest = path; (rest = strchr(rest, '/')); rest++) {
		AUTO_FREE char *other =
			xasprintf("%.*s/%s%s", (int)(rest - path), path, infix, rest);

		json_object_set_new_nocheck(
			check->grants, other,
			json_sprintf("if what precedes %s/ is a KV version 2 mount", infix));
	}
}

static void advise_grants(const struct path_check *check)
{
	AUTO_BUF struct buf rules = { 0 };
	const char *path;
	json_t *note;

	json_object_foreach(check->grants, path, note) {
		AUTO_JSON json_t *text = json_text(path);

		buf_add_str(&rules, " path ");
		json_write(&rules, text);
		buf_printf(&rules, " { capabilities = [\"%s\"] }",
			   capabilities[check->query->kind]);
	}
	if (!rules.len)
		report_remedy(check->report,
			      "correct the path, or the secret that it is made from");
	else
		report_remedy(check->report, "add to its policy%s:%s",
			      json_object_size(check->grants) > 1
				      ? " (once it has them, doctor can tell which one is needed)"
				      : "",
			      buf_str(&rules));
}

static void report_refusal(struct path_check *check, const char *path)
{
	const struct query *query = check->query;
	const char *capability = capabilities[query->kind], *name = check->route.path;
	const char *rest = strchr(name + check->mount.len + !!name[check->mount.len], '/');
	AUTO_FREE char *as_v1 = xasprintf("%.*s%s%s", (int)check->mount.len, name, rest ? rest : "",
					  list_slash(query));

	if (check->mount.engine == VAULT_ENGINE_KV2 &&
	    permission(check->identity, as_v1, capability) == PERMISSION_GRANTED)
		report_finding(check->report, SEVERITY_PROBLEM,
			       "%s: the policy grants %s on %s, but on a KV version 2 mount the "
			       "path is %s",
			       query->path, capability, as_v1, path);
	else
		report_finding(check->report, SEVERITY_PROBLEM,
			       "%s: the token's policies lack %s on %s%s", query->path, capability,
			       path,
			       check->mount.len ? "" : ", and grant nothing else on its mount");
	advise_grants(check);
}

static void check_lease_rights(struct path_check *check)
{
	AUTO_FREE char *grant = xasprintf("sys/leases/revoke/%s/*", check->route.path);
	AUTO_FREE char *example = xasprintf("sys/leases/revoke/%s/id", check->route.path);
	struct identity *identity = check->identity;
	/* Its leases go when its token is revoked, at the task's end. */
	bool token_ends = identity->task && identity->revoke_token;

	policy_grant(identity, grant, "update", NULL);
	if (permission(identity, example, "update") == PERMISSION_REFUSED &&
	    permission(identity, "sys/leases/revoke", "update") == PERMISSION_REFUSED) {
		report_finding(check->report, token_ends ? SEVERITY_WARNING : SEVERITY_PROBLEM,
			       "%s: the token may not revoke its leases, so they outlive %s",
			       check->query->path, token_ends ? "`leasefs rotate`" : "the task");
		report_remedy(check->report,
			      "add to its policy: path \"%s\" { capabilities = [\"update\"] }",
			      grant);
	}
	if (permission(identity, "sys/leases/renew", "update") == PERMISSION_REFUSED) {
		report_finding(check->report, SEVERITY_PROBLEM,
			       "%s: the token may not renew leases", check->query->path);
		report_remedy(check->report, "give the token Vault's default policy");
	}
}

/* The commonest mistake with KV: data/ in a path that does not take it, or that has it already. */
static void suggest_other_path(struct path_check *check, struct examined *examined)
{
	const char *path = check->query->path, *rest = path + check->mount.len;
	AUTO_RESULT struct result result = { 0 };
	AUTO_FREE char *other = NULL;

	if (check->query->kind != QUERY_READ || !str_after(rest, "/data/"))
		return;
	other = xasprintf("%.*s%s", (int)check->mount.len, path, rest + strlen("/data"));
	result = identity_fetch(check->identity, QUERY_READ, other, NULL);
	if (result.outcome != OUTCOME_OK)
		return;
	free(examined->remedy);
	examined->remedy =
		xasprintf("write %s: %s", other,
			  check->mount.engine == VAULT_ENGINE_KV1
				  ? "data/ is for KV version 2, and this mount is version 1"
				  : "a KV version 2 path has data/ at most once");
}

static void check_use(struct doctor *doctor, struct path_check *check, const char *path,
		      struct examined *examined)
{
	const struct query *query = check->query;
	enum permission allowed = permission(check->identity, path, capabilities[query->kind]);

	if (allowed == PERMISSION_REFUSED) {
		report_refusal(check, path);
	} else if (!check->route.may_mint) {
		examine_by_reading(doctor, check->identity, query, examined);
		if (examined->missing && check->mount.engine != VAULT_ENGINE_OTHER)
			suggest_other_path(check, examined);
	} else if (allowed == PERMISSION_UNKNOWN) {
		report_finding(check->report, SEVERITY_WARNING,
			       "%s: not checked, since the token may not ask what it may do",
			       query->path);
		report_remedy(check->report, "give the token Vault's default policy");
	} else if (!check->mount.len) {
		report_finding(check->report, SEVERITY_PROBLEM, "%s: Vault has no such mount",
			       query->path);
		report_remedy(check->report,
			      "correct the path; `vault secrets list` shows the mounts");
	} else {
		report_finding(check->report, SEVERITY_OK,
			       "%s: %s is granted; not tried, since that would mint", query->path,
			       capabilities[query->kind]);
	}
}

void examine_in_vault(struct doctor *doctor, struct identity *identity, const struct query *query,
		      struct examined *examined)
{
	AUTO_JSON json_t *grants = json_object();
	struct path_check check = {
		.report = &doctor->report, .identity = identity, .query = query, .grants = grants
	};
	AUTO_FREE char *path = NULL;
	const char *granted;
	json_t *note;

	if (!find_route(&check)) {
		report_finding(check.report, SEVERITY_PROBLEM, "%s: not a path", query->path);
		report_remedy(check.report, "write it without \"..\"");
		return;
	}
	path = xasprintf("%s%s", check.route.path, list_slash(query));
	if (policy_is_pattern(path)) {
		report_finding(check.report, SEVERITY_WARNING,
			       "%s: left out of the policy, where it would match other paths too",
			       query->path);
		report_remedy(
			check.report,
			"if a secret names it, see who wrote that; a policy cannot name it alone");
		policy_withhold(identity, path);
		check.leased = false;
	} else {
		list_grants(&check, path);
	}
	json_object_foreach(grants, granted, note)
		policy_grant(identity, granted, capabilities[query->kind], json_string_value(note));
	if (identity->provider)
		check_use(doctor, &check, path, examined);
	if (check.leased)
		check_lease_rights(&check);
	vault_route_free(&check.route);
}
