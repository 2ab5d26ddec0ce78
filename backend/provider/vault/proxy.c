/*
 * Vault Proxy and Vault Agent, which have a token of their own. With use_auto_auth_token they put
 * it on requests that have none; with "force", on every request. Whatever must reach Vault with its
 * own token therefore waits at a gate, until the address has refused a token that is none.
 */
#include "backend/provider/vault/vault.h"

#define CHECK_HOLDS_FOR (10 * SECOND)
#define CHECK_TIMEOUT (30 * SECOND)

struct proxy_check {
	struct cluster_request request;
	bool asking;
	msec_t holds_until;
	LIST_HEAD(, attempt) waiting;
};

static void on_checked(struct cluster_request *request, const struct http_response *response)
{
	struct proxy_check *check = container_of(request, struct proxy_check, request);
	struct http_response refusal = { .failure = HTTP_BROKEN };
	struct vault_answer answer;
	bool passed;

	vault_classify(&answer, &(struct vault_question){ 0 }, response);
	json_decref(answer.body);
	passed = vault_token_may_be_unknown(answer.refusal);
	refusal.error = answer.verdict.cause;
	if (passed) {
		check->holds_until = timer_now() + CHECK_HOLDS_FOR;
	} else if (answer.verdict.outcome == OUTCOME_OK || answer.refusal == VAULT_REFUSED_POLICY) {
		refusal.failure = HTTP_WITHHELD;
		refusal.error =
			"the address is a proxy that puts its own token in place of any other "
			"(use_auto_auth_token = \"force\")";
	} else if (answer.verdict.reason == REASON_THROTTLED) {
		refusal = *response;
	} else if (answer.verdict.reason == REASON_TIMEOUT) {
		refusal.failure = HTTP_TIMED_OUT;
	}
	while (!LIST_EMPTY(&check->waiting))
		attempt_leave_gate(LIST_FIRST(&check->waiting), passed ? NULL : &refusal);
	check->asking = false;
}

static void start_check(struct proxy_check *check, struct cluster *cluster, size_t address)
{
	struct cluster_request *request = &check->request;

	check->asking = true;
	cluster_request_reset(request);
	request->http = (struct http_request){ .method = "GET",

					       .timeout_ms = CHECK_TIMEOUT };
	request->work = WORK_OTHER;
	request->target = xstrdup("/v1/auth/token/lookup-self");
	request->headers[0] = xstrdup("X-Vault-Request: true");
	request->headers[1] = xstrdup("X-Vault-Token: " VAULT_NO_TOKEN);
	request->done = on_checked;
	cluster_send_to(request, cluster, address);
}

static bool admits(struct gate *gate, struct attempt *attempt)
{
	struct vault *vault = container_of(gate, struct vault, gate);
	struct proxy_check *check = &vault->checks[attempt->address];

	if (timer_now() < check->holds_until)
		return true;
	LIST_INSERT_HEAD(&check->waiting, attempt, link);
	if (!check->asking)
		start_check(check, &vault->remote.cluster, attempt->address);
	return false;
}

void vault_gate_init(struct vault *vault)
{
	vault->gate.admits = admits;
	vault->checks = xcalloc(cluster_size(&vault->remote.cluster), sizeof(*vault->checks));
}

void vault_gate_free(struct vault *vault)
{
	for (size_t i = 0; i < cluster_size(&vault->remote.cluster); i++)
		cluster_request_reset(&vault->checks[i].request);
	free(vault->checks);
}
