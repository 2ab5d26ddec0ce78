#include "backend/provider/nomad/control.h"
#include "backend/provider/nomad/identity.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <sodium.h>
#include <string.h>

#define NOW (1000000 * SECOND)
#define TASK                                                                                       \
	"\"sub\":\"s\",\"nomad_namespace\":\"n\",\"nomad_job_id\":\"j\",\"nomad_allocation_id\":"  \
	"\"a\""

struct signer {
	uint8_t public[crypto_sign_PUBLICKEYBYTES], secret[crypto_sign_SECRETKEYBYTES];
};

static struct signer signer_from(uint8_t number)
{
	uint8_t seed[crypto_sign_SEEDBYTES] = { number };
	struct signer signer;

	crypto_sign_seed_keypair(signer.public, signer.secret, seed);
	return signer;
}

static void add_base64(struct buf *out, const void *data, size_t len)
{
	char text[512];

	buf_add_str(out, sodium_bin2base64(text, sizeof(text), data, len,
					   sodium_base64_VARIANT_URLSAFE_NO_PADDING));
}

/* Against a set whose key "k" is that of signer 1. */
static enum proof verify(uint8_t signed_by, const char *header, const char *claims,
			 json_t **identity)
{
	struct signer signer = signer_from(signed_by), nomad = signer_from(1);
	AUTO_BUF struct buf token = { 0 }, key = { 0 };
	uint8_t signature[crypto_sign_BYTES];
	AUTO_JSON json_t *keys = NULL;

	add_base64(&key, nomad.public, sizeof(nomad.public));
	keys = json_pack("[{ss ss ss} {ss ss}]", "kid", "k", "kty", "OKP", "x", key.data, "kid",
			 "empty", "kty", "RSA");
	add_base64(&token, header, strlen(header));
	buf_add_char(&token, '.');
	add_base64(&token, claims, strlen(claims));
	crypto_sign_detached(signature, NULL, (const uint8_t *)token.data, token.len,
			     signer.secret);
	buf_add_char(&token, '.');
	add_base64(&token, signature, sizeof(signature));
	return nomad_identity_verify(token.data, keys, NOW, identity);
}

#define UNDER(key) "{\"alg\":\"EdDSA\",\"kid\":\"" key "\"}"

static void labels_come_from_the_signed_claims(void **state UNUSED)
{
	AUTO_JSON json_t *identity = NULL;
	AUTO_BUF struct buf labels = { 0 };

	assert_int_equal(
		verify(1, UNDER("k"), "{" TASK ",\"nomad_task\":\"t\",\"exp\":1000000}", &identity),
		PROOF_GOOD);
	json_write(&labels, json_object_get(identity, "labels"));
	assert_string_equal(labels.data,
			    "{\"alloc\":\"a\",\"job\":\"j\",\"namespace\":\"n\",\"task\":\"t\"}");
}

static void nothing_else_proves_a_task(void **state UNUSED)
{
	static const char whole[] = "{" TASK ",\"nomad_task\":\"t\"}";
	json_t *identity = NULL;

	assert_int_equal(verify(2, UNDER("k"), whole, &identity), PROOF_NONE);
	assert_int_equal(verify(2, "{\"alg\":\"none\",\"kid\":\"k\"}", whole, &identity),
			 PROOF_NONE);
	assert_int_equal(verify(1, UNDER("empty"), whole, &identity), PROOF_NONE);
	assert_int_equal(
		verify(1, UNDER("k"), "{" TASK ",\"nomad_task\":\"t\",\"exp\":999000}", &identity),
		PROOF_NONE);
	assert_int_equal(verify(1, UNDER("k"), "{" TASK ",\"nomad_service\":\"t\"}", &identity),
			 PROOF_NONE);
	assert_int_equal(verify(1, UNDER("newer"), whole, &identity), PROOF_LACKS_KEY);
	assert_int_equal(nomad_identity_verify("hvs.a.b", NULL, NOW, &identity), PROOF_NONE);
	assert_null(identity);
}

static const char *problem_with(const char *node, const char *client, const char *desired,
				const char *state)
{
	AUTO_JSON json_t *allocation =
		json_pack("{s:s*, s:s, s:s, s:{s:{s:s}}}", "NodeID", node, "ClientStatus", client,
			  "DesiredStatus", desired, "TaskStates", "t", "State", state);

	assert_non_null(nomad_allocation_problem(allocation, "here", "other"));
	return nomad_allocation_problem(allocation, "here", "t");
}

static void only_a_task_that_runs_here_may_be_restarted(void **state UNUSED)
{
	AUTO_JSON json_t *server = json_pack("{s:{s:{}}}", "stats", "nomad");

	assert_null(problem_with("here", "running", "run", "running"));
	assert_non_null(problem_with("there", "running", "run", "running"));
	assert_non_null(problem_with(NULL, "running", "run", "running"));
	assert_non_null(problem_with("here", "lost", "run", "running"));
	assert_non_null(problem_with("here", "running", "stop", "running"));
	assert_non_null(problem_with("here", "running", "run", "dead"));
	assert_null(nomad_agent_node(server));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(labels_come_from_the_signed_claims),
		cmocka_unit_test(nothing_else_proves_a_task),
		cmocka_unit_test(only_a_task_that_runs_here_may_be_restarted),
	};

	return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
