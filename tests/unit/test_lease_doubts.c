/* Values that may have died while the host was not looking. */
#include "tests/unit/lease_story.h"

static struct secret *start_again(const char *path)
{
	struct secret *secret;

	story_restart(true);
	secret = story_read(story_open("web"), path);
	engine_resume(story.engine);
	return secret;
}

static void expect_cold_start_to_replace_a_revoked_lease(void)
{
	struct secret *db = story_read(story_open("web"), "db");

	model_add("db", MODEL_DATABASE, HOUR, 0);
	story_at(MINUTE);
	model_revoke(story_grant(db));
	db = start_again("db");
	assert_in_range(story_await_new_lease(db), MINUTE, MINUTE + 50);
	assert_true(model_alive(story_grant(db)));
}

static void a_cold_start_finds_a_revoked_lease(void **state UNUSED)
{
	expect_cold_start_to_replace_a_revoked_lease();
	assert_int_equal(model.calls[CALL_RENEW], 0);
}

static void a_lease_that_may_not_be_looked_up_is_renewed_instead(void **state UNUSED)
{
	model.confirm_denied = true;
	expect_cold_start_to_replace_a_revoked_lease();
}

static void open_thousand(void)
{
	for (int i = 0; i < 1000; i++) {
		AUTO_FREE char *id = xasprintf("task-%d", i);

		story_read(story_open(id), "db");
	}
}

static void confirmations_go_at_a_bounded_rate_and_mint_nothing(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, HOUR, 0);

	open_thousand();
	story_at(MINUTE);
	story_restart(true);
	open_thousand();
	engine_resume(story.engine);
	story_at(MINUTE + SECOND);
	assert_in_range(model.calls[CALL_CONFIRM], 195, 205);
	story_at(MINUTE + 6 * SECOND);
	assert_int_equal(model.calls[CALL_CONFIRM], 1000);
	assert_int_equal(role->minted, 1000);
}

static void a_pause_ends_what_ended_by_the_servers_clock(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *tls = story_write(owner, "pki"), *db = story_read(owner, "db");
	struct secret *lasting = story_write(owner, "long");
	msec_t end;

	model_add("pki", MODEL_CERTIFICATE, HOUR, 0);
	model_add("db", MODEL_DATABASE, HOUR, 0);
	model_add("long", MODEL_CERTIFICATE, DAY, 0);
	story_at(MINUTE);
	end = lease_view(secret_view(lasting).lease).end;
	model_skip(3 * HOUR);
	engine_clock_stepped(story.engine, 3 * HOUR);
	expect_state(tls, SECRET_STALE);
	expect_state(lasting, SECRET_FRESH);
	story_at(MINUTE + 50);
	expect_state(tls, SECRET_FRESH);
	assert_true(model_alive(story_grant(tls)));
	assert_true(model_alive(story_grant(db)));
	assert_in_range(end - lease_view(secret_view(lasting).lease).end, 3 * HOUR - SECOND,
			3 * HOUR + SECOND);
}

static void a_corrected_clock_replaces_nothing(void **state UNUSED)
{
	struct model_secret *issuer = model_add("pki", MODEL_CERTIFICATE, HOUR, 0);
	struct secret *tls = story_write(story_open("web"), "pki");

	story_at(MINUTE);
	engine_clock_stepped(story.engine, 3 * HOUR);
	story_at(2 * MINUTE);
	expect_state(tls, SECRET_FRESH);
	assert_int_equal(issuer->minted, 1);
}

static void a_step_is_in_doubt_while_the_server_is_down(void **state UNUSED)
{
	struct secret *tls = story_write(story_open("web"), "pki");

	model_add("pki", MODEL_CERTIFICATE, HOUR, 0);
	story_at(MINUTE);
	model.sealed = true;
	engine_clock_stepped(story.engine, 3 * HOUR);
	story_at(10 * MINUTE);
	expect_state(tls, SECRET_STALE);
	model.sealed = false;
	story_at(11 * MINUTE);
	expect_state(tls, SECRET_FRESH);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORY(a_cold_start_finds_a_revoked_lease),
		STORY(a_lease_that_may_not_be_looked_up_is_renewed_instead),
		STORY(confirmations_go_at_a_bounded_rate_and_mint_nothing),
		STORY(a_pause_ends_what_ended_by_the_servers_clock),
		STORY(a_corrected_clock_replaces_nothing),
		STORY(a_step_is_in_doubt_while_the_server_is_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
