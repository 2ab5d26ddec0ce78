/* What is tried of Vault alone, beside its paths. */
#include "mount/doctor/doctor.h"

#include "backend/base/limits.h"
#include "backend/base/path.h"
#include "backend/provider/credential.h"
#include "backend/provider/vault/wrapped.h"

/* Tries what a sandbox would: a token that is none. */
static void check_for_sandboxes(struct report *report, json_t *server, json_t *address)
{
	AUTO_JSON json_t *auth = json_pack("{s:s, s:s}", "method", "token", "value", "none");
	AUTO_JSON json_t *sandboxed = json_copy(server);
	AUTO_RESULT struct result result = { 0 };

	json_object_set_new(sandboxed, "sandboxed", json_true());
	result = doctor_call_address(sandboxed, address,
				     (struct call){ .op = CALL_LOGIN, .auth = auth });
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

/* Logging in would spend the wrapping token that the daemon needs. */
static bool look_at_wrapper(struct report *report, struct identity *identity)
{
	bool is_token = streq(json_get_str(identity->auth, "method"), "token");
	const char *file = json_get_str(identity->auth, is_token ? "file" : "secret_id_file");
	const char *value = json_get_str(identity->auth, "value");
	const char *what = is_token ? "token" : "secret ID";
	AUTO_RESULT struct result result = { 0 };
	AUTO_BUF struct buf token = { 0 };
	AUTO_JSON json_t *params = NULL;
	struct err err;

	if (is_token ? !file && !value : !json_get_bool(identity->auth, "secret_id_wrapped"))
		return false;
	if (value)
		buf_add_str(&token, value);
	else if (file)
		path_read(file, MIB, &token, &err);
	credential_trim(&token);
	vault_wrapper_unpack(&token);
	params = json_pack("{s:o}", "token", json_text(buf_str(&token)));
	result = identity_fetch(identity, QUERY_WRITE, "sys/wrapping/lookup", params);
	if (result.outcome == OUTCOME_OK) {
		report_finding(report, SEVERITY_WARNING,
			       "the wrapped %s is unspent, and is left so: no path is tried", what);
		return true;
	}
	if (is_token)
		return false;
	report_finding(report, SEVERITY_WARNING, "%s holds no live wrapping token",
		       file ? file : "secret_id_file");
	report_remedy(report, "unless leasefs has already unwrapped it, wrap a new secret ID");
	return true;
}

const struct provider_checks vault_checks = { examine_in_vault, look_at_wrapper,
					      check_for_sandboxes };
