/* Tokens that have few uses, are not known yet, lack a policy, or are secrets themselves. */
#include "tests/unit/lease_story.h"

static void expect_alive_until(const struct secret *secret, msec_t end)
{
	while (story_now() < end) {
		story_at(story_now() + 250);
		expect_state(secret, SECRET_FRESH);
		assert_true(model_alive(story_grant(secret)));
	}
}

static void no_lease_dies_of_its_tokens_last_use(void **state UNUSED)
{
	struct owner *owner;
	struct secret *db;

	model.token_uses = 10;
	model.token_ttl_ms = MINUTE;
	story.refresh_interval_ms = 2 * SECOND;
	owner = story_open("web");
	model_add("db", MODEL_DATABASE, 30 * SECOND, 0);
	model_add("kv", MODEL_KV, 0, 0);
	db = story_read(owner, "db");
	story_read(owner, "kv");
	expect_alive_until(db, HOUR);
}

static void a_token_of_two_uses_serves_one_lease_at_a_time(void **state UNUSED)
{
	model.token_uses = 2;
	model_add("db", MODEL_DATABASE, 30 * SECOND, 0);
	expect_alive_until(story_read(story_open("web"), "db"), 10 * MINUTE);
	assert_int_equal(model.calls[CALL_RENEW], 0);
}

static void a_supplied_token_that_runs_out_of_uses_says_so(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *db = story_read(owner, "db"), *kv = story_read(owner, "kv");

	model.supplied = model_issue_token(0, 0);
	model.supplied->uses_left = 10;
	model_add("db", MODEL_DATABASE, DAY, 0);
	model_add("kv", MODEL_KV, 0, 0);
	expect_alive_until(db, HOUR);
	expect_state(kv, SECRET_STALE);
	expect_error(kv, "the token has too few uses left (num_uses)");
}

static void a_new_token_is_tried_again(void **state UNUSED)
{
	struct secret *kv = story_read(story_open("web"), "kv");

	model_add("kv", MODEL_KV, 0, 0);
	model.lag_ms = 300;
	assert_in_range(story_await_new_lease(kv), 300, 700);
	assert_int_equal(model.calls[CALL_LOGIN], 1);
}

static void a_denial_costs_ever_fewer_logins(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *db = story_read(owner, "db"), *kv = story_read(owner, "kv");
	struct model_secret *role = model_add("db", MODEL_DATABASE, HOUR, 0);

	model.token_ttl_ms = HOUR;
	model_add("kv", MODEL_KV, 0, 0)->granted_at = timer_now() + 10 * HOUR;
	story_at(10 * HOUR);
	expect_state(kv, SECRET_DENIED);
	assert_in_range(model.calls[CALL_LOGIN], 15, 18);
	assert_in_range(story_await_new_lease(kv), 10 * HOUR, 11 * HOUR + MINUTE);
	assert_true(model_alive(story_grant(db)));
	assert_int_equal(role->minted, 1);
}

static void refresh_and_reload_log_in_at_once_for_a_new_policy(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *first = story_read(owner, "first"), *second = story_read(owner, "second");
	const char *error;

	model_add("first", MODEL_KV, 0, 0)->granted_at = timer_now() + 10 * SECOND;
	model_add("second", MODEL_KV, 0, 0)->granted_at = timer_now() + 20 * SECOND;
	story_at(11 * SECOND);
	owner_retry_denied(owner);
	assert_in_range(story_await_new_lease(first), 11 * SECOND, 11 * SECOND + 50);
	story_at(21 * SECOND);
	expect_state(second, SECRET_DENIED);
	owner_refresh(owner);
	story_at(21 * SECOND + 50);
	assert_false(owner_request_pending(owner, &error));
	assert_null(error);
	assert_int_equal(model.calls[CALL_LOGIN], 3);
}

static void a_refused_login_is_not_repeated_for_a_denial(void **state UNUSED)
{
	struct secret *kv = story_read(story_open("web"), "kv");

	model_add("kv", MODEL_KV, 0, 0)->granted_at = NEVER;
	story_at(SECOND);
	model.login_refused = true;
	story_at(DAY);
	assert_int_equal(model.calls[CALL_LOGIN], 2);
	expect_error(kv, "vault kv: permission denied");
}

static void a_child_token_is_replaced_before_its_parent_ends(void **state UNUSED)
{
	model.token_ttl_ms = model.token_max_ttl_ms = 12 * SECOND;
	model_add("child", MODEL_TOKEN, HOUR, 0);
	expect_alive_until(story_write(story_open("web"), "child"), 5 * MINUTE);
}

static void an_orphan_outlives_its_login_and_is_revoked_with_its_task(void **state UNUSED)
{
	struct model_secret *role = model_add("orphan", MODEL_TOKEN, MINUTE, 0);
	struct owner *owner = story_open("web");
	struct secret *secret = story_write(owner, "orphan");
	const struct model_grant *token;

	model.token_ttl_ms = model.token_max_ttl_ms = 12 * SECOND;
	role->orphan = true;
	expect_alive_until(secret, 5 * MINUTE);
	assert_int_equal(role->minted, 1);
	token = story_grant(secret);
	secret_release(secret);
	owner_close(owner);
	story_at(story_now() + SECOND);
	assert_true(token->revoked);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORY(no_lease_dies_of_its_tokens_last_use),
		STORY(a_token_of_two_uses_serves_one_lease_at_a_time),
		STORY(a_supplied_token_that_runs_out_of_uses_says_so),
		STORY(a_new_token_is_tried_again),
		STORY(a_denial_costs_ever_fewer_logins),
		STORY(refresh_and_reload_log_in_at_once_for_a_new_policy),
		STORY(a_refused_login_is_not_repeated_for_a_denial),
		STORY(a_child_token_is_replaced_before_its_parent_ends),
		STORY(an_orphan_outlives_its_login_and_is_revoked_with_its_task),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
