#include "backend/provider/credential.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static char *jwt(const char *header, const char *claims, int signature_len)
{
	return xasprintf("eyJ%s.eyJ%s.%0*d", header, claims, signature_len, 0);
}

static void assert_no_part_is_taken(const char *last, const char *next)
{
	for (size_t len = 0; len < strlen(next); len++) {
		AUTO_FREE char *part = xmemdup(next, len);

		assert_int_equal(credential_wholeness(last, part), CREDENTIAL_CUT);
	}
	assert_int_equal(credential_wholeness(last, next), CREDENTIAL_WHOLE);
}

static void no_part_of_a_jwt_replaces_a_whole_one(void **state UNUSED)
{
	AUTO_FREE char *last = jwt("key1", "longer-claims", 342),
		       *next = jwt("key1", "claims", 342);

	assert_no_part_is_taken(last, next);
}

static void no_part_of_a_nomad_token_replaces_a_whole_one(void **state UNUSED)
{
	assert_no_part_is_taken("00000000-1111-2222-3333-444444444444",
				"aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee");
}

static void a_new_key_may_sign_shorter(void **state UNUSED)
{
	AUTO_FREE char *rsa = jwt("key1", "a", 342), *ed = jwt("key2", "a", 86);
	AUTO_FREE char *odd = jwt("key2", "a", 100);

	assert_int_equal(credential_wholeness(rsa, ed), CREDENTIAL_WHOLE);
	assert_int_equal(credential_wholeness(rsa, odd), CREDENTIAL_DOUBTFUL);
}

static void a_first_token_that_was_cut_gives_way_to_the_rest(void **state UNUSED)
{
	AUTO_FREE char *whole = jwt("key1", "claims", 86);

	for (size_t len = 0; len < strlen(whole); len++) {
		AUTO_FREE char *part = xmemdup(whole, len);

		assert_int_equal(credential_wholeness(part, whole), CREDENTIAL_WHOLE);
	}
}

static void a_shorter_token_of_no_known_form_is_doubted(void **state UNUSED)
{
	assert_int_equal(credential_wholeness("hvs.first-one", "hvs.second"), CREDENTIAL_DOUBTFUL);
	assert_int_equal(credential_wholeness("hvs.first", "hvs.second"), CREDENTIAL_WHOLE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_part_of_a_jwt_replaces_a_whole_one),
		cmocka_unit_test(no_part_of_a_nomad_token_replaces_a_whole_one),
		cmocka_unit_test(a_new_key_may_sign_shorter),
		cmocka_unit_test(a_first_token_that_was_cut_gives_way_to_the_rest),
		cmocka_unit_test(a_shorter_token_of_no_known_form_is_doubted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
