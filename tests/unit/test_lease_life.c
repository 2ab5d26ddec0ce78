/* A lease from its fetch to its end, and the token that it dies with. */
#include "tests/unit/lease_story.h"

static struct model_secret *add_role(msec_t ttl_ms, msec_t max_ttl_ms)
{
	return model_add("db", MODEL_DATABASE, ttl_ms, max_ttl_ms);
}

static void any_number_of_users_share_one_fetch_shown_once_it_is_stored(void **state UNUSED)
{
	struct model_secret *role = add_role(HOUR, 0);
	struct owner *owner = story_open("web");
	struct secret *db;

	story_at(SECOND);
	assert_int_equal(model.calls[CALL_LOGIN], 0);
	db = story_read(owner, "db");
	for (int i = 0; i < 200; i++)
		assert_ptr_equal(story_read(owner, "/db/"), db);
	assert_int_equal(owner_fetching_since(owner), timer_now());
	story_at(1024);
	expect_state(db, SECRET_PENDING);
	assert_null(model_records_find(story.store.disk, "user-1"));
	story_at(1025);
	expect_state(db, SECRET_FRESH);
	assert_non_null(model_records_find(story.store.disk, "user-1"));
	assert_int_equal(role->minted, 1);
	assert_int_equal(owner_fetching_since(owner), 0);
}

static void two_tasks_never_share_a_lease(void **state UNUSED)
{
	struct secret *first = story_read(story_open("a"), "db");
	struct secret *second = story_read(story_open("b"), "db");

	add_role(HOUR, 0);
	story_at(25);
	assert_ptr_not_equal(story_grant(first), story_grant(second));
	assert_int_equal(model.calls[CALL_LOGIN], 1);
}

static void expect_timely_rotations(struct secret *db, msec_t shortest_use_ms)
{
	msec_t shown_at = story_await_new_lease(db);

	for (int i = 0; i < 200; i++) {
		struct model_grant *old = story_grant(db);
		msec_t last = shown_at;

		shown_at = story_await_new_lease(db);
		assert_true(model_end(old) - timer_now() >= 6 * SECOND / 5);
		assert_true(shown_at - last >= shortest_use_ms);
	}
}

static void a_fifth_of_the_ttl_is_left_when_the_next_lease_comes(void **state UNUSED)
{
	struct model_secret *role = add_role(6 * SECOND, 18 * SECOND);
	struct secret *db = story_read(story_open("web"), "db");

	expect_timely_rotations(db, 10 * SECOND);
	role->max_ttl_ms = 12 * SECOND;
	expect_timely_rotations(db, 5 * SECOND);
	assert_int_equal(role->minted, 402);
}

static void a_first_grant_that_is_capped_causes_no_churn(void **state UNUSED)
{
	struct secret *db = story_read(story_open("web"), "db");

	add_role(HOUR, 6 * SECOND);
	assert_int_equal(story_await_new_lease(db), 25);
	assert_int_equal(story_await_new_lease(db), 3025);
	assert_int_equal(model.calls[CALL_RENEW], 0);
}

static void a_lease_is_replaced_before_its_token_ends(void **state UNUSED)
{
	model.token_ttl_ms = 6 * SECOND;
	model.token_max_ttl_ms = 12 * SECOND;
	add_role(HOUR, 0);
	expect_timely_rotations(story_read(story_open("web"), "db"), 5 * SECOND);
	assert_int_equal(model.calls[CALL_LOGIN], 201);
}

static void a_certificate_and_a_plain_value_outlive_their_token(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *tls = story_write(owner, "pki"), *kv = story_read(owner, "kv");

	model.token_ttl_ms = model.token_max_ttl_ms = 5 * MINUTE;
	model_add("pki", MODEL_CERTIFICATE, DAY, 0);
	model_add("kv", MODEL_KV, 0, 0);
	story_at(25);
	story.changes = 0;
	story_at(14 * HOUR);
	assert_int_equal(story.changes, 0);
	expect_state(kv, SECRET_FRESH);
	assert_in_range(story_await_new_lease(tls), 15 * HOUR, 16 * HOUR + 100);
}

static void a_certificate_that_cannot_end_later_replaces_nothing(void **state UNUSED)
{
	struct model_secret *issuer = model_add("pki", MODEL_CERTIFICATE, DAY, 0);
	struct secret *tls = story_write(story_open("web"), "pki");
	struct model_grant *first;

	issuer->issuer_end = timer_now() + HOUR;
	story_at(25);
	first = story_grant(tls);
	story_at(59 * MINUTE);
	assert_ptr_equal(story_grant(tls), first);
	expect_state(tls, SECRET_FRESH);
	assert_in_range(issuer->minted, 2, 8);
}

static void a_supplied_token_that_stays_the_same_gains_no_lease(void **state UNUSED)
{
	struct model_secret *role = add_role(DAY, 0);
	struct secret *db = story_read(story_open("web"), "db");

	model.supplied = model_issue_token(HOUR, HOUR);
	story_at(55 * MINUTE);
	assert_int_equal(role->minted, 1);
	expect_state(db, SECRET_FRESH);
	assert_int_equal(story_logged("cannot be renewed"), 1);
	model.supplied = model_issue_token(0, 0);
	assert_in_range(story_await_new_lease(db), 55 * MINUTE, 55 * MINUTE + 16 * SECOND);
}

static void a_refused_login_leaves_the_working_token_in_use(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *kv = story_read(owner, "kv"), *db;

	model.token_ttl_ms = model.token_max_ttl_ms = HOUR;
	model_add("kv", MODEL_KV, 0, 0);
	add_role(DAY, 0);
	story_at(SECOND);
	model.login_refused = true;
	story_at(50 * MINUTE);
	expect_state(kv, SECRET_FRESH);
	db = story_read(owner, "db");
	story_at(50 * MINUTE + 100);
	expect_state(db, SECRET_FRESH);
	story_at(62 * MINUTE);
	expect_state(db, SECRET_EXPIRED);
	expect_state(kv, SECRET_STALE);
	expect_error(kv, "vault auth: login refused");
}

static void a_new_inline_token_is_used_at_once_and_keeps_the_lease(void **state UNUSED)
{
	struct model_secret *role = add_role(HOUR, 0);
	struct owner_spec spec;
	struct owner *owner;

	story_use_auth("{\"method\": \"token\", \"value\": \"one\"}", true);
	model.supplied = model_issue_token(0, 0);
	owner = story_open("web");
	story_read(owner, "db");
	story_at(SECOND);
	story_use_auth("{\"method\": \"token\", \"value\": \"two\"}", true);
	model.supplied = model_issue_token(0, 0);
	spec = story_spec("web");
	owner_update(owner, &spec);
	assert_int_equal(story_await_call(CALL_LOGIN), SECOND);
	story_at(DAY);
	assert_int_equal(role->minted, 1);
}

static void another_login_starts_afresh_and_the_held_lease_stays_renewed(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *db = story_read(owner, "db");
	struct owner_spec spec;
	struct model_grant *old;
	struct lease *held;

	model.token_ttl_ms = HOUR;
	add_role(HOUR, 0);
	story_at(SECOND);
	old = story_grant(db);
	held = story_hold(db);
	story_use_auth("{\"method\": \"jwt\"}", false);
	spec = story_spec("web");
	owner_update(owner, &spec);
	expect_state(db, SECRET_PENDING);
	story_at(DAY);
	assert_ptr_not_equal(story_grant(db)->token, old->token);
	assert_true(model_alive(old));
	story_drop(held);
	story_at(DAY + HOUR);
	assert_false(model_alive(old));
	assert_false(old->revoked);
}

static void a_lease_that_is_gone_is_replaced_at_its_renewal(void **state UNUSED)
{
	struct secret *db = story_read(story_open("web"), "db");
	msec_t renewed_at;

	add_role(HOUR, 0);
	story_at(SECOND);
	model_revoke(story_grant(db));
	renewed_at = story_await_call(CALL_RENEW);
	assert_in_range(renewed_at, 24 * MINUTE, 30 * MINUTE + 10);
	story_at(renewed_at + 10);
	expect_state(db, SECRET_EXPIRED);
	assert_int_equal(story_await_new_lease(db), renewed_at + 25);
}

static void a_lease_that_can_still_be_saved_is_kept(void **state UNUSED)
{
	struct model_secret *role = add_role(MINUTE, 0);
	struct secret *db = story_read(story_open("web"), "db");

	story_at(SECOND);
	model.database_down = true;
	story_at(58 * SECOND);
	expect_state(db, SECRET_STALE);
	model.database_down = false;
	story_at(60 * SECOND);
	expect_state(db, SECRET_FRESH);
	assert_int_equal(role->minted, 1);
}

static void where_only_renewing_is_broken_the_lease_is_replaced_in_time(void **state UNUSED)
{
	struct secret *db = story_read(story_open("web"), "db");

	add_role(MINUTE, 0);
	model.renewals_broken = true;
	story_at(SECOND);
	assert_in_range(story_await_new_lease(db), 40 * SECOND, 52 * SECOND);
}

static void a_write_without_an_end_runs_once_and_again_on_rotate(void **state UNUSED)
{
	struct model_secret *write = model_add("transit", MODEL_WRITE, 0, 0);
	struct owner *owner = story_open("web");

	story_write(owner, "transit");
	story_at(DAY);
	owner_refresh(owner);
	story_at(2 * DAY);
	assert_int_equal(write->minted, 1);
	owner_rotate(owner, false);
	story_at(3 * DAY);
	assert_int_equal(write->minted, 2);
}

static void a_secret_that_is_let_go_runs_out_and_leaves_no_record(void **state UNUSED)
{
	struct secret *db = story_read(story_open("web"), "db");
	struct model_grant *lease;

	add_role(HOUR, 0);
	story_at(SECOND);
	lease = story_grant(db);
	secret_release(db);
	story_at(59 * MINUTE);
	assert_non_null(model_records_find(story.store.disk, "lease-1"));
	story_at(61 * MINUTE);
	assert_null(model_records_find(story.store.disk, "lease-1"));
	assert_int_equal(lease->renewals, 0);
	assert_false(lease->revoked);
}

static void idle_leases_wake_nobody_until_they_are_due(void **state UNUSED)
{
	add_role(HOUR, 0);
	for (int i = 0; i < 1000; i++) {
		AUTO_FREE char *id = xasprintf("task-%d", i);

		story_read(story_open(id), "db");
	}
	story_at(10 * SECOND);
	story.timers_fired = model.most_in_flight = 0;
	story_at(24 * MINUTE);
	assert_int_equal(story.timers_fired, 0);
	story_at(31 * MINUTE);
	assert_int_equal(model.calls[CALL_RENEW], 1000);
	assert_in_range(model.most_in_flight, 1, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORY(any_number_of_users_share_one_fetch_shown_once_it_is_stored),
		STORY(two_tasks_never_share_a_lease),
		STORY(a_fifth_of_the_ttl_is_left_when_the_next_lease_comes),
		STORY(a_first_grant_that_is_capped_causes_no_churn),
		STORY(a_lease_is_replaced_before_its_token_ends),
		STORY(a_certificate_and_a_plain_value_outlive_their_token),
		STORY(a_certificate_that_cannot_end_later_replaces_nothing),
		STORY(a_supplied_token_that_stays_the_same_gains_no_lease),
		STORY(a_refused_login_leaves_the_working_token_in_use),
		STORY(a_new_inline_token_is_used_at_once_and_keeps_the_lease),
		STORY(another_login_starts_afresh_and_the_held_lease_stays_renewed),
		STORY(a_lease_that_is_gone_is_replaced_at_its_renewal),
		STORY(a_lease_that_can_still_be_saved_is_kept),
		STORY(where_only_renewing_is_broken_the_lease_is_replaced_in_time),
		STORY(a_write_without_an_end_runs_once_and_again_on_rotate),
		STORY(a_secret_that_is_let_go_runs_out_and_leaves_no_record),
		STORY(idle_leases_wake_nobody_until_they_are_due),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
