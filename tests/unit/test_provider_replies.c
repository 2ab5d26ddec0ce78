/* How answers from Vault and Nomad are classed. The bodies are shaped as the servers send them. */
#include "backend/provider/cluster.h"
#include "backend/provider/nomad/reply.h"
#include "backend/provider/vault/value.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define ERRORS(text) "{\"errors\":[\"" text "\"]}"
#define PAGE "<html><body>lease not found: variable not found</body></html>"
#define AUTO_RESPONSE CLEANUP(response_free)

static struct http_response response_of(int status, const char *body, const char *header)
{
	struct http_response response = { .status = status, .sent = true };

	buf_add_str(&response.body, body);
	if (header)
		buf_add(&response.headers, header, strlen(header) + 1);
	return response;
}

static void response_free(struct http_response *response)
{
	buf_free(&response->body);
	buf_free(&response->headers);
}

static struct vault_answer classify(enum vault_purpose purpose, int status, const char *body,
				    const char *hidden)
{
	AUTO_RESPONSE struct http_response response = response_of(status, body, NULL);
	struct err err;
	AUTO_JSON json_t *secrets = json_parse(hidden, strlen(hidden), &err);
	struct vault_answer answer;

	vault_classify(&answer, &(struct vault_question){ .purpose = purpose, .hidden = secrets },
		       &response);
	json_decref(answer.body);
	answer.body = NULL;
	return answer;
}

static void every_vault_failure_has_its_class(void **state UNUSED)
{
	static const struct {
		enum vault_purpose purpose;
		int status;
		const char *body;
		enum outcome outcome;
	} cases[] = {
		{ VAULT_TO_READ, 404, "{\"errors\":[]}", OUTCOME_MISSING },
		{ VAULT_TO_READ, 404, ERRORS("no handler for route"), OUTCOME_MISSING },
		{ VAULT_TO_READ, 404,
		  "{\"request_id\":\"\",\"data\":{\"data\":null,\"metadata\":{}}}",
		  OUTCOME_MISSING },
		{ VAULT_TO_READ, 404,
		  "{\"request_id\":\"\",\"data\":null,\"warnings\":[\"Invalid path for a versioned "
		  "K/V secrets engine\"]}",
		  OUTCOME_DENIED },
		{ VAULT_TO_READ, 404, ERRORS("namespace not found"), OUTCOME_DENIED },
		{ VAULT_TO_READ, 400, ERRORS("unknown role: x"), OUTCOME_MISSING },
		{ VAULT_TO_READ, 400, ERRORS("Upgrading from non-versioned to versioned data"),
		  OUTCOME_TRANSIENT },
		{ VAULT_TO_READ, 403, ERRORS("permission denied"), OUTCOME_DENIED },
		{ VAULT_TO_READ, 405, ERRORS("unsupported operation"), OUTCOME_DENIED },
		{ VAULT_TO_READ, 412, ERRORS("required index state not present"),
		  OUTCOME_TRANSIENT },
		{ VAULT_TO_READ, 429, ERRORS("rate limit quota exceeded"), OUTCOME_TRANSIENT },
		{ VAULT_TO_READ, 500, ERRORS("dial tcp: connection refused"), OUTCOME_TRANSIENT },
		{ VAULT_TO_READ, 500,
		  ERRORS("local node not active but active cluster node not found"),
		  OUTCOME_OUTAGE },
		{ VAULT_TO_READ, 502, ERRORS("upstream rate limited"), OUTCOME_TRANSIENT },
		{ VAULT_TO_READ, 503, ERRORS("Vault is sealed"), OUTCOME_OUTAGE },
		{ VAULT_TO_READ, 200, "{\"data\":{\"cut\":", OUTCOME_OUTAGE },
		{ VAULT_TO_READ, 200, "{\"status\":\"maintenance\"}", OUTCOME_FAILED },
		{ VAULT_TO_READ, 431, "431 Request Header Fields Too Large", OUTCOME_DENIED },
		{ VAULT_TO_WRITE, 204, "", OUTCOME_OK },
		{ VAULT_TO_LOG_IN, 400, ERRORS("invalid role or secret ID"), OUTCOME_DENIED },
		{ VAULT_TO_RENEW, 400, ERRORS("lease not found"), OUTCOME_GONE },
		{ VAULT_TO_RENEW, 400, ERRORS("lease expired"), OUTCOME_GONE },
		{ VAULT_TO_RENEW, 400, ERRORS("failed to renew entry: role x does not exist"),
		  OUTCOME_GONE },
		{ VAULT_TO_RENEW, 400,
		  ERRORS("failed to renew entry: past the max TTL, cannot renew"), OUTCOME_FINAL },
		{ VAULT_TO_RENEW, 400, ERRORS("failed to renew entry: could not find role"),
		  OUTCOME_FINAL },
		{ VAULT_TO_RENEW, 400, ERRORS("lease is not renewable"), OUTCOME_FINAL },
		{ VAULT_TO_RENEW, 400, ERRORS("batch tokens cannot be renewed"), OUTCOME_FINAL },
		{ VAULT_TO_RENEW, 400, ERRORS("failed to renew entry: connection refused"),
		  OUTCOME_TRANSIENT },
		{ VAULT_TO_RENEW, 400,
		  ERRORS("failed to persist lease entry: leadership lost while committing log"),
		  OUTCOME_OUTAGE },
		{ VAULT_TO_RENEW, 404, "{\"errors\":[]}", OUTCOME_TRANSIENT },
		{ VAULT_TO_REVOKE, 204, "", OUTCOME_OK },
		{ VAULT_TO_REVOKE, 400, ERRORS("failed to revoke entry"), OUTCOME_TRANSIENT },
		{ VAULT_TO_REVOKE, 400, ERRORS("batch tokens cannot be revoked"), OUTCOME_DENIED },
		{ VAULT_TO_PROBE, 200, "{\"sealed\":false}", OUTCOME_OK },
		{ VAULT_TO_PROBE, 429, "{\"sealed\":false}", OUTCOME_TRANSIENT },
		{ VAULT_TO_PROBE, 474, "{\"sealed\":false}", OUTCOME_OUTAGE },
		{ VAULT_TO_PROBE, 501, "{\"sealed\":true}", OUTCOME_OUTAGE },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct verdict verdict =
			classify(cases[i].purpose, cases[i].status, cases[i].body, "0").verdict;

		if (verdict.outcome != cases[i].outcome)
			fail_msg("%d %s: outcome %d", cases[i].status, cases[i].body,
				 verdict.outcome);
	}
}

static void a_strangers_answer_is_an_outage_whatever_its_status(void **state UNUSED)
{
	static const char *const bodies[] = { PAGE, "404 page not found", "",
					      "{\"errors\":[{\"code\":404}]}", "{\"data\":null}" };
	static const int statuses[] = { 302, 400, 401, 403, 404, 500, 502, 504 };

	for (size_t i = 0; i < ARRAY_LEN(statuses); i++) {
		AUTO_RESPONSE struct http_response page = response_of(statuses[i], PAGE, NULL);
		struct verdict verdict;

		assert_null(nomad_classify(&verdict, &(struct query){ .kind = QUERY_READ }, &page,
					   NULL));
		assert_int_equal(verdict.outcome, OUTCOME_OUTAGE);
		for (enum vault_purpose purpose = VAULT_TO_READ; purpose < VAULT_TO_PROBE;
		     purpose++) {
			for (size_t j = 0; j < ARRAY_LEN(bodies); j++) {
				verdict = classify(purpose, statuses[i], bodies[j], "0").verdict;
				assert_int_equal(verdict.outcome, OUTCOME_OUTAGE);
				assert_null(strstr(verdict.cause, "not found"));
			}
		}
	}
}

static void only_an_answer_that_may_hide_a_success_is_unsure(void **state UNUSED)
{
	assert_true(classify(VAULT_TO_READ, 504, PAGE, "0").verdict.unsure);
	assert_true(classify(VAULT_TO_READ, 200, PAGE, "0").verdict.unsure);
	assert_true(classify(VAULT_TO_READ, 500, ERRORS("leadership lost"), "0").verdict.unsure);
	assert_false(classify(VAULT_TO_READ, 503, ERRORS("Vault is sealed"), "0").verdict.unsure);
	assert_false(classify(VAULT_TO_READ, 404, PAGE, "0").verdict.unsure);
}

static void the_three_kinds_of_403_are_told_apart(void **state UNUSED)
{
	struct vault_answer dead = classify(
		VAULT_TO_READ, 403,
		ERRORS("2 errors occurred:\\n\\t* permission denied\\n\\t* invalid token\\n\\n"),
		"0");
	struct vault_answer policy =
		classify(VAULT_TO_READ, 403,
			 ERRORS("1 error occurred:\\n\\t* permission denied\\n\\n"), "0");

	assert_int_equal(dead.refusal, VAULT_REFUSED_TOKEN);
	assert_string_equal(dead.verdict.cause, "permission denied; invalid token (403)");
	assert_int_equal(policy.refusal, VAULT_REFUSED_POLICY);
	assert_string_equal(policy.verdict.cause, "permission denied (403)");
	assert_int_equal(classify(VAULT_TO_READ, 403, ERRORS("permission denied"), "0").refusal,
			 VAULT_REFUSED_BARE);
}

static void an_echo_is_hidden_however_it_was_changed(void **state UNUSED)
{
	static const char *const cases[][3] = {
		{ ERRORS("invalid secret_id \\\"s3cr3t-id\\\""), "[\"s3cr3t-id\"]",
		  "invalid secret_id [hidden] (400)" },
		{ ERRORS("name hunter2.example refused"), "{\"a\":[\"x.org,HUNTER2.example\"]}",
		  "name [hidden] refused (400)" },
		{ ERRORS("bad pin 1234 in 12345"), "{\"pin\":1234}",
		  "bad pin [hidden] in 12345 (400)" },
		{ ERRORS("bad a\\\\tb\\\\nc."), "[\"a\\tb\\nc\"]", "bad [hidden]. (400)" },
		{ ERRORS("the value \\\"no-valid address\\\" is not a valid IP address"),
		  "[\"no-valid address\"]", "the value [hidden] is not a valid IP address (400)" },
		{ ERRORS("the value x.invalid is invalid: unknown address"),
		  "[\"address.example,x.invalid\"]",
		  "the value [hidden] is invalid: unknown address (400)" },
		{ ERRORS("cannot parse the secret password here"), "[\"secret password\"]",
		  "cannot parse the [hidden] here (400)" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct vault_answer answer =
			classify(VAULT_TO_WRITE, 400, cases[i][0], cases[i][1]);

		assert_string_equal(answer.verdict.cause, cases[i][2]);
	}
}

static struct reply read_secret(enum vault_engine engine, const char *body, msec_t wall)
{
	AUTO_RESPONSE struct http_response response =
		response_of(200, body, "date: Thu, 01 Jan 1970 01:00:00 GMT");
	struct query query = { .provider = PROVIDER_VAULT, .path = (char[]){ "a/b" } };
	struct vault_source source = { .query = &query, .engine = engine };
	struct vault_answer answer;
	struct lifetime lifetime;
	struct reply reply = { 0 };

	vault_classify(&answer, &(struct vault_question){ 0 }, &response);
	vault_read_secret(&reply, &answer, &source, wall, &lifetime);
	json_decref(answer.body);
	json_decref(reply.value);
	return reply;
}

static void a_certificate_ends_by_the_servers_clock(void **state UNUSED)
{
	const char *body = "{\"data\":{\"certificate\":\"x\",\"expiration\":3700}}";

	assert_int_equal(read_secret(VAULT_ENGINE_OTHER, body, HOUR + 300).expires_in_ms, 99700);
	assert_int_equal(read_secret(VAULT_ENGINE_OTHER, body, 0).expires_in_ms, 99000);
	assert_int_equal(read_secret(VAULT_ENGINE_OTHER, body, DAY).expires_in_ms, 99000);
	assert_int_equal(read_secret(VAULT_ENGINE_KV1, body, HOUR).expires_in_ms, 0);
}

static void an_overdue_static_credential_is_read_again_soon(void **state UNUSED)
{
	const char *body = "{\"data\":{\"last_vault_rotation\":\"x\",\"ttl\":0}}";

	assert_int_equal(read_secret(VAULT_ENGINE_OTHER, body, 0).refresh_in_ms, SECOND);
}

static void a_token_in_its_last_second_is_not_taken_for_eternal(void **state UNUSED)
{
	AUTO_JSON json_t *body = json_pack("{s:{s:i, s:i, s:s}}", "data", "ttl", 0, "creation_ttl",
					   60, "expire_time", "soon");
	struct reply reply = { 0 };

	vault_read_grant(&reply, body);
	assert_int_equal(reply.ttl_ms, 1);
}

static void every_nomad_failure_has_its_class(void **state UNUSED)
{
	static const struct {
		int status;
		const char *body;
		enum outcome outcome;
	} cases[] = {
		{ 200, "{\"Items\":{\"\":\"a\\u0000b\"}}", OUTCOME_OK },
		{ 200, "{\"Path\":\"lock\",\"Items\":null}", OUTCOME_OK },
		{ 200, "{}", OUTCOME_OUTAGE },
		{ 404, "variable not found", OUTCOME_MISSING },
		{ 404, "404 page not found", OUTCOME_OUTAGE },
		{ 403, "Permission denied", OUTCOME_DENIED },
		{ 429, "Your IP is issuing too many concurrent connections", OUTCOME_TRANSIENT },
		{ 500, "No cluster leader", OUTCOME_OUTAGE },
		{ 500, "operation cancelled: no such key \"k\" in keyring", OUTCOME_TRANSIENT },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_RESPONSE struct http_response response =
			response_of(cases[i].status, cases[i].body, NULL);
		struct verdict verdict;

		json_decref(nomad_classify(&verdict, &(struct query){ .kind = QUERY_READ },
					   &response, NULL));
		assert_int_equal(verdict.outcome, cases[i].outcome);
	}
}

static void a_redirect_leads_only_to_another_nodes_api(void **state UNUSED)
{
	static const char *const cases[][3] = {
		{ "https://a", "Location: https://b:8200/v1/kv/x?version=1", "https://b:8200" },
		{ "http://a", "location: http://[::1]/v1/x", "http://[::1]:80" },
		{ "https://a", "Location: http://b:8200/v1/kv/x", NULL },
		{ "https://a", "Location: https://sso/login", NULL },
		{ "http://a", "Location: /v1/sys/mounts", NULL },
		{ "http://a", "Location: unix:///v1/socket", NULL },
		{ "http://a", "Location: file:///v1/x", NULL },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_RESPONSE struct http_response response = response_of(307, "", cases[i][1]);
		AUTO_FREE char *origin = cluster_redirect(cases[i][0], &response);

		if (!streq(origin, cases[i][2]))
			fail_msg("%s", cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_vault_failure_has_its_class),
		cmocka_unit_test(a_strangers_answer_is_an_outage_whatever_its_status),
		cmocka_unit_test(only_an_answer_that_may_hide_a_success_is_unsure),
		cmocka_unit_test(the_three_kinds_of_403_are_told_apart),
		cmocka_unit_test(an_echo_is_hidden_however_it_was_changed),
		cmocka_unit_test(a_certificate_ends_by_the_servers_clock),
		cmocka_unit_test(an_overdue_static_credential_is_read_again_soon),
		cmocka_unit_test(a_token_in_its_last_second_is_not_taken_for_eternal),
		cmocka_unit_test(every_nomad_failure_has_its_class),
		cmocka_unit_test(a_redirect_leads_only_to_another_nodes_api),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
