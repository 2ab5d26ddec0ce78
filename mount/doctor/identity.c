/* Reaching each provider, and logging in to it. */
#include "mount/doctor/doctor.h"

#include "backend/http/message.h"
#include "mount/tasks/sources.h"

#include <string.h>

/* More than the calls about one path and a revocation take. */
#define USES_TO_SPARE 12

static const struct provider_checks checks_none, *const checks[PROVIDER_KINDS] = {
	[PROVIDER_VAULT] = &vault_checks,
};

/* Where the provider's own hints have none. */
static const char *const remedies[REASONS] = {
	[REASON_NO_CONNECTION] = "check the address, and that the server runs and can be reached",
	[REASON_NO_SUCH_HOST] = "check the address's host name, and this host's DNS",
	[REASON_TIMEOUT] = "check the address, and any firewall on the way",
	[REASON_TLS] = "check ca_cert, client_cert and client_key",
	[REASON_UNTRUSTED] = "set ca_cert to the CA that signed the server's certificate",
	[REASON_WRONG_NAME] =
		"connect by a name that is in the certificate, or set tls_server_name to one",
	[REASON_CERT_NEEDED] = "set client_cert and client_key: the server demands a certificate",
	[REASON_NOT_TLS] = "use http:// in the address: that port does not speak TLS",
	[REASON_EXPECTS_TLS] = "use https:// in the address",
	[REASON_NO_LEADER] = "bring back enough of the cluster's nodes to elect a leader",
	[REASON_STRANGER] =
		"check the address, and the proxy or load balancer in front of the server",
	[REASON_THROTTLED] = "wait, or raise the server's quota",
	[REASON_UNKNOWN_TOKEN] =
		"put a live token in its place, or use a login that leasefs can repeat",
	[REASON_NO_CREDENTIAL] = "give leasefs a token, or an auth block",
	[REASON_NO_FILE] = "create the file, or correct its path",
	[REASON_OTHER_HOST] = "check that this host can reach that address, which the login needs",
};

static const struct provider_checks *checks_for(enum provider_kind kind)
{
	return checks[kind] ? checks[kind] : &checks_none;
}

static void advise(struct report *report, enum provider_kind kind, enum reason reason,
		   const char *otherwise)
{
	const char *own = provider_type(kind)->hints.remedies[reason];

	report_remedy(report, "%s", own ? own : remedies[reason] ? remedies[reason] : otherwise);
}

void identity_spare_token(struct doctor *doctor, struct identity *identity)
{
	if (!identity->provider || identity->uses_left >= USES_TO_SPARE)
		return;
	report_finding(&doctor->report, SEVERITY_WARNING,
		       "the token has too few uses left, so no more paths are tried");
	identity->provider = NULL;
}

static void report_reached(struct report *report, const json_t *server, const char *address)
{
	bool tls = str_after(address, "https:"),
	     unverified = json_get_bool(server, "tls_skip_verify");
	AUTO_ADDRESS struct http_address parsed = { 0 };
	struct err err;
	bool local =
		http_address_parse(&parsed, address, &err) == 0 && http_address_is_local(&parsed);

	if (tls ? unverified : !local) {
		report_finding(report, SEVERITY_WARNING, "%s answers, but %s", address,
			       tls ? "its certificate is not verified"
				   : "secrets travel unencrypted");
		report_remedy(report, "%s",
			      tls ? "set ca_cert in place of skipping verification"
				  : "use https://");
	} else {
		report_finding(report, SEVERITY_OK, "%s answers%s", address,
			       tls ? ", and its certificate is trusted" : "");
	}
}

/* One address that answers is enough to go on with, and makes the others' silence a warning. */
static bool probe_addresses(struct doctor *doctor, enum provider_kind kind, json_t *server)
{
	struct report *report = &doctor->report;
	bool sandboxes = checks_for(kind)->check_for_sandboxes &&
			 json_get_str(doctor->config, "sandbox_socket");
	json_t *addresses = json_object_get(server, "addresses"), *address;
	AUTO_FREE struct result *results = xcalloc(json_array_size(addresses), sizeof(*results));
	bool reached = false;
	size_t i;

	json_array_foreach(addresses, i, address) {
		results[i] =
			doctor_call_address(server, address, (struct call){ .op = CALL_PROBE });
		reached |= results[i].outcome == OUTCOME_OK;
	}
	json_array_foreach(addresses, i, address) {
		if (results[i].outcome == OUTCOME_OK) {
			report_reached(report, server, json_string_value(address));
			if (sandboxes)
				checks_for(kind)->check_for_sandboxes(report, server, address);
		} else {
			report_finding(report, reached ? SEVERITY_WARNING : SEVERITY_PROBLEM, "%s",
				       results[i].cause);
			advise(report, kind, results[i].reason,
			       "check the address, and the server's own log");
		}
		result_free(&results[i]);
	}
	return reached;
}

static json_t *source_part(const struct doctor *doctor, enum provider_kind kind, const char *part)
{
	const json_t *sources = json_object_get(doctor->config, "sources");

	return json_object_get(json_object_get(sources, provider_name(kind)), part);
}

static struct provider *reach(struct doctor *doctor, enum provider_kind kind)
{
	json_t *server = source_part(doctor, kind, "server");
	AUTO_JSON json_t *local = NULL;

	if (kind == PROVIDER_LOCAL) {
		local = sources_local_server(doctor->config, doctor->state_dir);
		return provider_open(local);
	}
	if (server)
		return probe_addresses(doctor, kind, server) ? provider_open(server) : NULL;
	report_finding(&doctor->report, SEVERITY_PROBLEM, "%s has no address", provider_name(kind));
	report_remedy(&doctor->report, "add a %s block, or set %s", provider_name(kind),
		      provider_type(kind)->address_variable);
	return NULL;
}

static void report_login(struct report *report, const struct identity *identity,
			 const struct result *login)
{
	const char *method = json_get_str(identity->auth, "method");
	char left[CLOCK_TEXT_SIZE];
	bool dead_end = login->ttl_ms && !login->renewable && json_get_str(identity->auth, "value");

	report_finding(report, dead_end ? SEVERITY_WARNING : SEVERITY_OK, "%s login by %s: %s%s%s",
		       provider_name(identity->kind), method ? method : "none",
		       !*login->token  ? "no token is sent"
		       : login->ttl_ms ? "the token has "
				       : "the token has no known end",
		       login->ttl_ms ? clock_format_duration(login->ttl_ms, left) : "",
		       !login->ttl_ms     ? ""
		       : login->renewable ? " left, and is renewable"
					  : " left, and is not renewable");
	if (dead_end)
		report_remedy(report, "use a token file that is kept fresh, or a login that "
				      "leasefs can repeat");
	if (!login->uses_left)
		return;
	report_finding(
		report, SEVERITY_WARNING,
		"the token is limited to %u more uses: every poll and renewal spends one, and "
		"its leases end with the last",
		login->uses_left);
	report_remedy(report,
		      "set token_num_uses=0 on the role, or make the token without num_uses");
}

/* Whether its paths can be tried. */
static bool log_in(struct doctor *doctor, struct identity *identity)
{
	AUTO_RESULT struct result login = { 0 };

	if (!provider_type(identity->kind)->logins)
		return true;
	if (doctor->skip_logins) {
		report_finding(&doctor->report, SEVERITY_WARNING,
			       "not logging in to %s, so no path there is tried",
			       provider_name(identity->kind));
		return false;
	}
	if (identity->checks->spare_login &&
	    identity->checks->spare_login(&doctor->report, identity))
		return false;
	login = doctor_call(identity->provider,
			    (struct call){ .op = CALL_LOGIN, .auth = identity->auth });
	if (login.outcome != OUTCOME_OK) {
		report_finding(&doctor->report, SEVERITY_PROBLEM, "%s", login.error);
		advise(&doctor->report, identity->kind, login.reason,
		       "check the auth block's files, role and mount against the server's "
		       "settings");
		return false;
	}
	report_login(&doctor->report, identity, &login);
	identity->token = xstrdup(login.token);
	identity->revoke_token = !login.supplied;
	if (login.uses_left)
		identity->uses_left = login.uses_left;
	return true;
}

static void reach_once(struct doctor *doctor, enum provider_kind kind)
{
	if (!doctor->probed[kind])
		doctor->providers[kind] = reach(doctor, kind);
	doctor->probed[kind] = true;
}

struct identity *identity_for(struct doctor *doctor, enum provider_kind kind, json_t *own,
			      const char *task)
{
	struct identity **link = &doctor->identities, *identity;

	for (; *link; link = &(*link)->next)
		if ((*link)->kind == kind && streq((*link)->task, own ? task : NULL))
			return *link;
	reach_once(doctor, kind);
	*link = identity = NEW(struct identity);
	identity->kind = kind;
	identity->auth = own ? own : source_part(doctor, kind, "auth");
	identity->task = own ? task : NULL;
	identity->grants = json_object();
	identity->uses_left = INT64_MAX;
	identity->checks = checks_for(kind);
	identity->provider = doctor->providers[kind];
	if (identity->provider && !log_in(doctor, identity))
		identity->provider = NULL;
	return identity;
}

/* A host without a credential is no fault until a task lacks a login of its own. */
void doctor_check_servers(struct doctor *doctor)
{
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		const json_t *auth = source_part(doctor, kind, "auth");
		const struct login_method *login = provider_login_of(kind, auth);

		if (!source_part(doctor, kind, "server") || source_part(doctor, kind, "incidental"))
			continue;
		report_heading(&doctor->report, "%s", provider_name(kind));
		reach_once(doctor, kind);
		if (login && (!login->is_token || json_object_size(auth) > 1))
			identity_for(doctor, kind, NULL, NULL);
	}
}

static void examined_free(void *pointer)
{
	struct examined *examined = pointer;

	json_decref(examined->value);
	free(examined->missing);
	free(examined->remedy);
	free(examined);
}

void identities_end(struct doctor *doctor)
{
	for (struct identity *identity; (identity = doctor->identities); free(identity)) {
		struct call revocation = { .op = CALL_TOKEN_REVOKE, .token = identity->token };
		AUTO_RESULT struct result result = { 0 };

		if (identity->revoke_token)
			result = doctor_call(doctor->providers[identity->kind], revocation);
		doctor->identities = identity->next;
		map_clear(&identity->examined, examined_free);
		json_decref(identity->grants);
		free(identity->token);
	}
	for (size_t kind = 0; kind < PROVIDER_KINDS; kind++)
		if (doctor->providers[kind])
			doctor->providers[kind]->ops->close(doctor->providers[kind]);
}
