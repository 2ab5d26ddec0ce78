/* Server replies. The input is four parts, ended by newlines: status, a path or token, a header,
 * the body. */
#include "backend/provider/cluster.h"
#include "backend/provider/consul/reply.h"
#include "backend/provider/credential.h"
#include "backend/provider/nomad/reply.h"
#include "backend/provider/vault/aws/source.h"
#include "backend/provider/vault/value.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_verdict(const struct verdict *verdict, int status)
{
	assert(verdict->outcome != OUTCOME_OK || status / 100 == 2);
	assert(verdict->outcome != OUTCOME_MISSING || status == 404 || status == 400);
	for (const char *at = verdict->cause; *at; at++)
		assert(*at >= ' ' && *at < 0x7f);
}

static void check_target(const char *target)
{
	AUTO_FREE char *path = target ? xmemdup(target, strcspn(target, "?")) : NULL;

	assert(!target || (!strpbrk(target, " \r\n#") && http_path_is_plain(path)));
}

static void as_vault(const struct http_response *response, const char *text)
{
	AUTO_JSON json_t *hidden = json_text(text);

	for (enum vault_purpose purpose = VAULT_TO_READ; purpose <= VAULT_TO_PROBE; purpose++) {
		AUTO_QUERY struct query query = { 0 };
		AUTO_ROUTE struct vault_route route = { 0 };
		AUTO_ROUTE struct vault_route decoded = { 0 };
		struct vault_question question = { purpose, (enum vault_raw)(purpose % 3), hidden,
						   NULL };
		struct vault_source source = { &query, (enum vault_engine)(purpose % 4),
					       purpose > 3 };
		struct vault_answer answer;
		struct lifetime lifetime;
		struct reply reply = { 0 };

		query_init(&query, PROVIDER_VAULT, (enum query_kind)((purpose + 2) % 3), text,
			   NULL);
		vault_classify(&answer, &question, response);
		check_verdict(&answer.verdict, response->status);
		vault_read_grant(&reply, answer.body);
		vault_why_no_value(answer.body, &source);
		vault_read_secret(&reply, &answer, &source, 1000 * DAY, &lifetime);
		assert(reply.ttl_ms >= 0 && reply.ttl_ms < NEVER && reply.expires_in_ms >= 0 &&
		       reply.expires_in_ms < NEVER);
		vault_route(&route, &query, vault_mount_from(answer.body, query.path));
		check_target(route.target);
		vault_route_decoded(&decoded, &query, vault_mount_from(answer.body, query.path));
		check_target(decoded.target);
		json_decref(reply.value);
		json_decref(answer.body);
	}
}

static void as_nomad(const struct http_response *response, const char *text)
{
	struct verdict verdict;

	for (enum query_kind kind = QUERY_READ; kind <= QUERY_DISCOVER; kind++) {
		AUTO_QUERY struct query query = { 0 };
		AUTO_JSON json_t *value = NULL;
		AUTO_FREE char *target = NULL;

		query_init(&query, PROVIDER_NOMAD, kind, text, NULL);
		value = nomad_classify(&verdict, &query, response, text);
		check_verdict(&verdict, response->status);
		assert(!value == (verdict.outcome != OUTCOME_OK));
		target = nomad_target(&query, &(struct nomad_settings){ 0 }, text);
		check_target(target ? target + 1 : NULL);
	}
	verdict_from_leader(&verdict, response, nomad_errors, "Nomad");
	credential_is_whole(text);
}

static void as_consul(const struct http_response *response, const char *text)
{
	const struct consul_settings settings = { 0 };

	for (enum query_kind kind = QUERY_READ; kind <= QUERY_DISCOVER; kind++) {
		AUTO_QUERY struct query query = { 0 };
		AUTO_JSON json_t *value = NULL;
		AUTO_FREE char *target = NULL, *where = NULL, *body = NULL;
		struct verdict verdict;

		query_init(&query, PROVIDER_CONSUL, kind, text, NULL);
		value = consul_classify(&verdict, &query, response, text);
		/* An empty list of keys comes as a 404. */
		check_verdict(&verdict, value && response->status == 404 ? 200 : response->status);
		assert(!value == (verdict.outcome != OUTCOME_OK));
		target = consul_target(&query, &settings);
		check_target(target ? target + 1 : NULL);
		if (consul_doubt(&query, &settings, &verdict, value, &where, &body))
			check_target(where + 1);
		consul_classify_rights(&verdict, &query, response, text);
		assert(verdict.outcome != OUTCOME_OK || response->status == 200 ||
		       response->status == 401);
	}
}

static void as_aws(const struct http_response *response)
{
	for (enum aws_place place = AWS_WEB_IDENTITY; place <= AWS_CONTAINER; place++) {
		CLEANUP(aws_source_free) struct aws_source source = { .place = place };

		assert(!aws_source_read_keys(&source, &response->body) ||
		       credential_is_token(source.keys.id));
	}
	free(aws_error_code(&response->body));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *copy = xmemdup(data, size);
	AUTO_FREE char *origin = NULL;
	char *rest = copy;
	const char *status = strsep(&rest, "\n"), *text = strsep(&rest, "\n");
	const char *header = strsep(&rest, "\n");
	struct http_response response = { .status = (int)(strtoul(status, NULL, 10) % 1000) };

	if (!rest)
		return 0;
	buf_add(&response.headers, header, strlen(header) + 1);
	buf_add(&response.body, rest, size - (size_t)(rest - copy));
	as_vault(&response, text);
	as_nomad(&response, text);
	as_consul(&response, text);
	as_aws(&response);
	origin = cluster_redirect("https://vault", &response);
	assert(!origin || str_after(origin, "https://"));
	buf_free(&response.headers);
	buf_free(&response.body);
	return 0;
}
