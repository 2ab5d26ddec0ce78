/* Reaching each provider, and logging in to it. */
#include "mount/doctor/doctor.h"

#include "backend/base/limits.h"
#include "backend/base/loop.h"
#include "backend/base/path.h"
#include "backend/http/message.h"
#include "backend/provider/credential.h"
#include "mount/tasks/sources.h"

#include <string.h>

/* More than the calls about one path and a revocation take. */
#define USES_TO_SPARE 12

struct waited_call {
	struct call call;
	struct result result;
	bool done;
};

/* The first row whose words are in an error gives its remedy. */
static const struct {
	const char *words, *remedy;
} remedies[] = {
	{ "subject name",
	  "connect by a name that is in the certificate, or set tls_server_name to one" },
	{ "not trusted", "set ca_cert to the CA that signed the server's certificate" },
	{ "certificate required",
	  "set client_cert and client_key: the server demands a certificate" },
	{ "wrong version number", "use http:// in the address: that port does not speak TLS" },
	{ "expects https", "use https:// in the address" },
	{ "TLS", "check ca_cert, client_cert and client_key" },
	{ "sealed", "unseal it: vault operator unseal" },
	{ "not initialised", "initialise it: vault operator init" },
	{ "proxy's", "check the address, and the proxy or load balancer in front of the server" },
	{ "rate limit", "wait, or raise the server's quota" },
	{ "leader", "bring back enough of the cluster's nodes to elect a leader" },
	{ "cannot connect", "check the address, and that the server runs and can be reached" },
	{ "no answer", "check the address, and any firewall on the way" },
	{ "resolve", "check the address's host name, and this host's DNS" },
	{ "token has expired",
	  "put a live token in its place, or use a login that leasefs can repeat" },
	{ "no credential", "give leasefs a token, or an auth block" },
	{ "locked out",
	  "check the auth block's mount; `vault read sys/locked-users` lists lockouts" },
	{ "role or secret ID", "check role_id_file, and make a new secret ID: "
			       "vault write -f auth/approle/role/ROLE/secret-id" },
	{ "No such file", "create the file, or correct its path" },
	{ "login by",
	  "check the auth block's files, role and mount against the server's settings" },
	{ "", "check the address, and the server's own log" },
};

static void report_failure(struct report *report, enum severity severity, const char *error)
{
	const char *shown = strstr(error, " probe: ");
	size_t row = 0;

	while (!strstr(error, remedies[row].words))
		row++;
	report_finding(report, severity, "%s", shown ? shown + strlen(" probe: ") : error);
	report_remedy(report, "%s", remedies[row].remedy);
}

static void keep_reply(struct call *call, const struct reply *reply)
{
	struct waited_call *waited = container_of(call, struct waited_call, call);

	waited->done = true;
	waited->result = (struct result){
		.outcome = reply->outcome,
		.reason = reply->reason,
		.error = xstrdup(reply->error ? reply->error : ""),
		.token = xstrdup(reply->token),
		.value = json_incref(reply->value),
		.ttl_ms = reply->ttl_ms,
		.uses_left = reply->uses_left,
		.uses_spent = reply->uses_spent,
		.renewable = reply->renewable,
		.supplied = reply->supplied,
	};
}

static struct result call_and_wait(struct provider *provider, struct call call)
{
	struct waited_call waited = { .call = call };

	waited.call.done = keep_reply;
	provider->ops->send(provider, &waited.call);
	while (!waited.done)
		loop_turn();
	return waited.result;
}

void result_free(struct result *result)
{
	free(result->error);
	free(result->token);
	json_decref(result->value);
	*result = (struct result){ 0 };
}

static struct result fetch(struct provider *provider, const struct visit *visit,
			   enum query_kind kind, const char *path, json_t *params)
{
	AUTO_QUERY struct query query = { 0 };

	query_init(&query, visit->kind, kind, path, params);
	return call_and_wait(
		provider,
		(struct call){ .op = CALL_FETCH, .token = visit->token, .query = &query });
}

struct result visit_fetch(struct visit *visit, enum query_kind kind, const char *path,
			  json_t *params)
{
	struct result result = fetch(visit->provider, visit, kind, path, params);

	visit->uses_left -= result.uses_spent;
	return result;
}

void visit_spare_token(struct doctor *doctor, struct visit *visit)
{
	if (!visit->provider || visit->uses_left >= USES_TO_SPARE)
		return;
	report_finding(&doctor->report, SEVERITY_WARNING,
		       "the token has too few uses left, so no more paths are tried");
	visit->provider = NULL;
}

static struct result call_address(json_t *server, json_t *address, struct call call)
{
	AUTO_JSON json_t *alone = json_copy(server);
	struct provider *provider;
	struct result result;

	json_object_set_new(alone, "addresses", json_pack("[O]", address));
	provider = provider_open(alone);
	result = call_and_wait(provider, call);
	provider->ops->close(provider);
	return result;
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

/* Tries what a sandbox would: a token that is none. */
static void check_for_sandboxes(struct report *report, json_t *server, json_t *address)
{
	AUTO_JSON json_t *auth = json_pack("{s:s, s:s}", "method", "token", "value", "none");
	AUTO_JSON json_t *sandboxed = json_copy(server);
	AUTO_RESULT struct result result = { 0 };

	json_object_set_new(sandboxed, "sandboxed", json_true());
	result = call_address(sandboxed, address, (struct call){ .op = CALL_LOGIN, .auth = auth });
	if (result.reason != REASON_FORCED_TOKEN)
		return;
	report_finding(
		report, SEVERITY_PROBLEM,
		"sandboxes are refused at %s: it is a proxy that puts its own token in place "
		"of theirs, so any of them would read the host's secrets",
		json_string_value(address));
	report_remedy(
		report,
		"set use_auto_auth_token to true there, not \"force\", or use Vault's own address");
}

/* One address that answers is enough to go on with, and makes the others' silence a warning. */
static bool probe_addresses(struct report *report, json_t *server, bool sandboxes)
{
	json_t *addresses = json_object_get(server, "addresses"), *address;
	AUTO_FREE struct result *results = xcalloc(json_array_size(addresses), sizeof(*results));
	bool reached = false;
	size_t i;

	json_array_foreach(addresses, i, address) {
		results[i] = call_address(server, address, (struct call){ .op = CALL_PROBE });
		reached |= results[i].outcome == OUTCOME_OK;
	}
	json_array_foreach(addresses, i, address) {
		if (results[i].outcome == OUTCOME_OK)
			report_reached(report, server, json_string_value(address));
		else
			report_failure(report, reached ? SEVERITY_WARNING : SEVERITY_PROBLEM,
				       results[i].error);
		if (results[i].outcome == OUTCOME_OK && sandboxes)
			check_for_sandboxes(report, server, address);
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
	bool sandboxes = kind == PROVIDER_VAULT && json_get_str(doctor->config, "sandbox_socket");
	AUTO_JSON json_t *local = NULL;

	if (kind == PROVIDER_LOCAL) {
		local = sources_local_server(doctor->config, doctor->state_dir);
		return provider_open(local);
	}
	if (server)
		return probe_addresses(&doctor->report, server, sandboxes) ? provider_open(server)
									   : NULL;
	report_finding(&doctor->report, SEVERITY_PROBLEM, "%s has no address", provider_name(kind));
	report_remedy(&doctor->report, "add a %s block, or set %s_ADDR", provider_name(kind),
		      kind == PROVIDER_VAULT ? "VAULT" : "NOMAD");
	return NULL;
}

/* Logging in would spend the wrapping token that the daemon needs. */
static void look_at_wrapper(struct report *report, struct provider *provider, struct visit *visit)
{
	const char *file = json_get_str(visit->auth, "secret_id_file");
	AUTO_RESULT struct result result = { 0 };
	AUTO_BUF struct buf token = { 0 };
	AUTO_JSON json_t *params = NULL;
	struct err err;

	if (file && path_read(file, MIB, &token, &err) == 0)
		credential_trim(&token);
	params = json_pack("{s:o}", "token", json_text(buf_str(&token)));
	result = fetch(provider, visit, QUERY_WRITE, "sys/wrapping/lookup", params);
	if (result.outcome == OUTCOME_OK) {
		report_finding(
			report, SEVERITY_WARNING,
			"the wrapped secret ID is unspent, and is left so: no path is tried");
		return;
	}
	report_finding(report, SEVERITY_WARNING, "%s holds no live wrapping token",
		       file ? file : "secret_id_file");
	report_remedy(report, "unless leasefs has already unwrapped it, wrap a new secret ID");
}

static void report_login(struct report *report, const struct visit *visit,
			 const struct result *login)
{
	const char *method = json_get_str(visit->auth, "method");
	char left[CLOCK_TEXT_SIZE];
	bool dead_end = login->ttl_ms && !login->renewable && json_get_str(visit->auth, "value");

	report_finding(report, dead_end ? SEVERITY_WARNING : SEVERITY_OK, "%s login by %s: %s%s%s",
		       provider_name(visit->kind), method ? method : "none",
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

static void begin(struct doctor *doctor, struct visit *visit)
{
	struct provider *provider = doctor->providers[visit->kind];
	AUTO_RESULT struct result login = { 0 };

	if (!provider || visit->kind == PROVIDER_LOCAL) {
		visit->provider = provider;
		return;
	}
	if (doctor->skip_logins) {
		report_finding(&doctor->report, SEVERITY_WARNING,
			       "not logging in to %s, so no path there is tried",
			       provider_name(visit->kind));
		return;
	}
	if (json_get_bool(visit->auth, "secret_id_wrapped")) {
		look_at_wrapper(&doctor->report, provider, visit);
		return;
	}
	login = call_and_wait(provider, (struct call){ .op = CALL_LOGIN, .auth = visit->auth });
	if (login.outcome != OUTCOME_OK) {
		report_failure(&doctor->report, SEVERITY_PROBLEM, login.error);
		return;
	}
	report_login(&doctor->report, visit, &login);
	visit->provider = provider;
	visit->token = xstrdup(login.token);
	visit->revoke_token = !login.supplied;
	if (login.uses_left)
		visit->uses_left = login.uses_left;
}

void doctor_reach(struct doctor *doctor, enum provider_kind kind)
{
	if (!doctor->probed[kind])
		doctor->providers[kind] = reach(doctor, kind);
	doctor->probed[kind] = true;
}

struct visit *visit_for(struct doctor *doctor, enum provider_kind kind, json_t *own,
			const char *task)
{
	struct visit **link = &doctor->visits, *visit;

	for (; *link; link = &(*link)->next)
		if ((*link)->kind == kind && streq((*link)->task, own ? task : NULL))
			return *link;
	doctor_reach(doctor, kind);
	*link = visit = NEW(struct visit);
	visit->kind = kind;
	visit->auth = own ? own : source_part(doctor, kind, "auth");
	visit->task = own ? task : NULL;
	visit->grants = json_object();
	visit->uses_left = INT64_MAX;
	begin(doctor, visit);
	return visit;
}

static void examined_free(void *pointer)
{
	struct examined *examined = pointer;

	json_decref(examined->value);
	free(examined->missing);
	free(examined->remedy);
	free(examined);
}

void visits_end(struct doctor *doctor)
{
	for (struct visit *visit; (visit = doctor->visits); free(visit)) {
		struct call revocation = { .op = CALL_TOKEN_REVOKE, .token = visit->token };
		AUTO_RESULT struct result result = { 0 };

		if (visit->revoke_token)
			result = call_and_wait(doctor->providers[visit->kind], revocation);
		doctor->visits = visit->next;
		map_clear(&visit->examined, examined_free);
		json_decref(visit->grants);
		free(visit->token);
	}
	for (size_t kind = 0; kind < PROVIDER_KINDS; kind++)
		if (doctor->providers[kind])
			doctor->providers[kind]->ops->close(doctor->providers[kind]);
}
