/* Revocation, and what a restart keeps. */
#include "tests/unit/lease_story.h"

static struct model_secret *role;
static struct owner *owner;
static struct secret *db;
static struct model_grant *first;

static void open_web(void)
{
	owner = story_open("web");
	db = story_read(owner, "db");
}

/* At 1 s, the task "web" has the lease `first`, of an hour. */
static void begin(void)
{
	model.token_ttl_ms = HOUR;
	role = model_add("db", MODEL_DATABASE, HOUR, 0);
	open_web();
	story_at(SECOND);
	first = story_grant(db);
}

static void close_web(void)
{
	secret_release(db);
	owner_close(owner);
}

static void restart_web(bool cold)
{
	story_restart(cold);
	open_web();
	engine_resume(story.engine);
}

static void rotate_revokes_the_old_lease_once_it_is_not_held(void **state UNUSED)
{
	struct lease *held;

	begin();
	held = story_hold(db);
	owner_rotate(owner, false);
	assert_int_equal(story_await_new_lease(db), 1015);
	assert_false(owner_request_pending(owner, NULL));
	assert_true(lease_view(held).superseded);
	story_at(DAY);
	assert_true(model_alive(first));
	story_drop(held);
	assert_true(engine_busy(story.engine));
	story_at(DAY + 10);
	assert_true(first->revoked);
	assert_false(engine_busy(story.engine));
}

static void revoke_now_waits_only_for_one_try_at_a_replacement(void **state UNUSED)
{
	struct lease *held;
	const char *error;

	begin();
	held = story_hold(db);
	role->refusal = OUTCOME_DENIED;
	owner_rotate(owner, true);
	assert_int_equal(story_await_call(CALL_REVOKE), 1010);
	story_at(1020);
	assert_false(owner_request_pending(owner, &error));
	assert_non_null(error);
	expect_state(db, SECRET_EXPIRED);
	story_drop(held);
}

static void the_end_of_a_task_revokes_its_leases_and_spares_the_host_token(void **state UNUSED)
{
	begin();
	close_web();
	assert_true(engine_busy(story.engine));
	story_at(1010);
	assert_false(engine_busy(story.engine));
	assert_true(first->revoked);
	story_at(DAY);
	assert_true(model_alive(first->token));
	engine_revoke_logins(story.engine);
	story_at(DAY + SECOND);
	assert_true(first->token->revoked);
	assert_int_equal(json_object_size(story.store.disk), 0);
}

static void a_token_of_one_task_takes_its_leases_along(void **state UNUSED)
{
	story_use_auth("{\"method\": \"jwt\"}", true);
	model.revoke_denied = true;
	begin();
	close_web();
	story_at(1019);
	assert_true(engine_busy(story.engine));
	story_at(1020);
	assert_false(engine_busy(story.engine));
	assert_false(model_alive(first));
	assert_int_equal(story_logged("cannot be revoked"), 0);
}

static void a_supplied_token_is_never_revoked(void **state UNUSED)
{
	story_use_auth("{\"method\": \"token\"}", true);
	model.supplied = model_issue_token(0, 0);
	model.revoke_denied = true;
	begin();
	owner_rotate(owner, true);
	story_at(2 * SECOND);
	close_web();
	engine_revoke_logins(story.engine);
	story_at(3 * SECOND);
	assert_int_equal(model.calls[CALL_TOKEN_REVOKE], 0);
	assert_int_equal(story_logged("cannot be revoked"), 1);
	assert_int_equal(json_object_size(story.store.disk), 0);
}

static void a_fetch_in_flight_is_awaited_and_its_namesake_starts_clean(void **state UNUSED)
{
	story_use_auth("{\"method\": \"jwt\"}", true);
	model_add("db", MODEL_DATABASE, HOUR, 0);
	open_web();
	story_at(16);
	close_web();
	assert_true(engine_busy(story.engine));
	open_web();
	story_at(SECOND);
	assert_true(model_grant("lease-1")->revoked);
	assert_true(model_grant("token-0")->revoked);
	assert_true(model_alive(story_grant(db)));
}

static void a_restart_mints_nothing_even_while_the_server_is_down(void **state UNUSED)
{
	struct secret *kv;

	begin();
	model_add("kv", MODEL_KV, 0, 0);
	story_read(owner, "kv");
	story_at(40 * MINUTE);
	model.sealed = true;
	restart_web(true);
	kv = story_read(owner, "kv");
	assert_ptr_equal(story_grant(db), first);
	assert_string_equal(story_key(kv), "v1");
	story_at(70 * MINUTE);
	model.sealed = false;
	story_at(DAY);
	assert_int_equal(role->minted, 1);
	assert_int_equal(model.calls[CALL_LOGIN], 1);
}

static void a_restart_puts_off_no_renewal_that_is_due(void **state UNUSED)
{
	begin();
	model.database_down = true;
	story_at(story_await_call(CALL_RENEW) + 10);
	for (int i = 0; i < 20; i++) {
		msec_t now = story_now();

		restart_web(false);
		expect_state(db, SECRET_STALE);
		assert_int_equal(story_await_call(CALL_RENEW), now);
	}
}

static void a_lost_login_record_costs_no_lease(void **state UNUSED)
{
	begin();
	story_at(5 * HOUR);
	json_object_del(story.store.disk, model_records_find(story.store.disk, "\"tokens\""));
	restart_web(true);
	story_at(DAY);
	assert_true(model_alive(first));
	assert_int_equal(role->minted, 1);
}

static void state_is_bound_to_its_server_but_not_to_its_tuning(void **state UNUSED)
{
	begin();
	json_object_set_new(story.source.server, "backoff_ms", json_integer(5));
	restart_web(true);
	assert_ptr_equal(story_grant(db), first);
	story_restart(true);
	json_object_set_new(story.source.server, "namespace", json_string("other"));
	open_web();
	expect_state(db, SECRET_PENDING);
}

static void a_restored_secret_that_nobody_wants_goes_after_a_minute(void **state UNUSED)
{
	model_add("db", MODEL_DATABASE, 6 * SECOND, 0);
	open_web();
	story_at(SECOND);
	first = story_grant(db);
	story_restart(false);
	story_open("web");
	engine_resume(story.engine);
	story_at(61 * SECOND);
	assert_true(model_alive(first));
	story_at(68 * SECOND);
	assert_false(model_alive(first));
}

static void a_crash_does_not_lose_a_rotate_and_a_cold_one_spares_pins(void **state UNUSED)
{
	struct lease *held;
	uint64_t serial;

	begin();
	held = story_hold(db);
	serial = lease_view(held).serial;
	owner_rotate(owner, false);
	restart_web(false);
	story_drop(held);
	held = lease_ref(owner_find_lease(owner, serial));
	lease_hold(held);
	story_at(2 * SECOND);
	assert_int_equal(role->minted, 2);
	restart_web(true);
	story_drop(held);
	assert_int_equal(story_await_call(CALL_REVOKE), 62 * SECOND);
}

static void a_successor_shows_no_lease_that_is_not_yet_on_the_disk(void **state UNUSED)
{
	begin();
	story.store.sync_ms = SECOND;
	owner_rotate(owner, false);
	story_at(1500);
	restart_web(false);
	assert_ptr_equal(story_grant(db), first);
	assert_int_equal(story_await_new_lease(db), 2000);
	assert_int_equal(role->minted, 2);
}

static void the_leases_of_a_killed_run_are_revoked_without_its_configuration(void **state UNUSED)
{
	story.host.instance = "run-1";
	story.host.solitary = true;
	story_restart(false);
	begin();
	story.host.instance = "run-2";
	model.sealed = true;
	story_restart(true);
	engine_resume(story.engine);
	assert_true(engine_busy(story.engine));
	story_at(1010);
	assert_false(engine_busy(story.engine));
	story_at(MINUTE);
	model.sealed = false;
	story_at(MINUTE + 2 * SECOND);
	assert_true(first->revoked);
	assert_true(first->token->revoked);
	assert_int_equal(json_object_size(story.store.disk), 0);
}

static void a_revocation_is_forgotten_once_the_lease_has_ended_anyway(void **state UNUSED)
{
	story_use_auth("{\"method\": \"jwt\"}", true);
	begin();
	model.sealed = true;
	close_web();
	story_at(HOUR + SECOND);
	assert_false(engine_busy(story.engine));
	assert_int_equal(json_object_size(story.store.disk), 0);
}

static void login_state_reaches_the_next_run(void **state UNUSED)
{
	story.host.solitary = true;
	story_restart(false);
	model.login_refused = true;
	model.login_state = json_pack("{s:s}", "refused", "abc");
	open_web();
	story_at(100);
	close_web();
	engine_revoke_logins(story.engine);
	story_at(SECOND);

	engine_free(story.engine);
	story.host.instance = "run-2";
	story.host.seed = 99;
	story.engine = story.store.engine = engine_new(&story.host);
	engine_expect_records(story.engine, true);
	open_web();
	story_at(2 * SECOND);
	assert_int_equal(model.calls[CALL_LOGIN], 1);
	model_records_restore(&story.store, story.engine, true, 0);
	engine_resume(story.engine);
	engine_expect_records(story.engine, false);
	story_at(2010);
	assert_true(json_equal(model.login_state_seen, model.login_state));
}

static void times_move_with_a_reboot(void **state UNUSED)
{
	msec_t end;

	begin();
	end = lease_view(secret_view(db).lease).end;
	engine_free(story.engine);
	story.engine = engine_new(&story.host);
	model_records_restore(&story.store, story.engine, true, -10 * MINUTE);
	open_web();
	assert_int_equal(lease_view(secret_view(db).lease).end, end - 10 * MINUTE);
}

static void replace_each_member(json_t *parent, json_t *const *junk, void (*try)(void))
{
	const char *key;
	json_t *member;
	size_t i;

	json_array_foreach(parent, i, member)
		replace_each_member(member, junk, try);
	json_object_foreach(parent, key, member) {
		AUTO_JSON json_t *kept = json_incref(member);

		for (i = 0; junk[i]; i++) {
			json_object_set(parent, key, junk[i]);
			try();
		}
		json_object_set(parent, key, kept);
		replace_each_member(kept, junk, try);
	}
}

static json_t *damaged;

static void restart_on_damaged_records(void)
{
	json_decref(story.store.disk);
	story.store.disk = json_deep_copy(damaged);
	restart_web(true);
	story_at(story_now() + 20 * SECOND);
	assert_non_null(secret_view(db).lease);
	close_web();
	story_at(story_now() + SECOND);
}

static void no_damage_to_a_record_keeps_a_task_from_its_secret(void **state UNUSED)
{
	json_t *junk[] = { json_null(),
			   json_true(),
			   json_integer(INT64_MAX),
			   json_integer(INT64_MIN),
			   json_string("x"),
			   json_object(),
			   NULL };

	begin();
	damaged = json_deep_copy(story.store.disk);
	replace_each_member(damaged, junk, restart_on_damaged_records);
	json_decref(damaged);
	for (size_t i = 0; junk[i]; i++)
		json_decref(junk[i]);
}

static void a_lease_that_a_cache_gave_twice_is_revoked_with_its_last_task(void **state UNUSED)
{
	struct owner *other;
	struct secret *twin;

	begin();
	role->cached = first;
	other = story_open("other");
	twin = story_read(other, "db");
	story_at(2 * SECOND);
	assert_ptr_equal(story_grant(twin), first);
	close_web();
	story_at(MINUTE);
	assert_false(first->revoked);
	secret_release(twin);
	owner_close(other);
	story_at(2 * MINUTE);
	assert_true(first->revoked);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORY(rotate_revokes_the_old_lease_once_it_is_not_held),
		STORY(a_lease_that_a_cache_gave_twice_is_revoked_with_its_last_task),
		STORY(revoke_now_waits_only_for_one_try_at_a_replacement),
		STORY(the_end_of_a_task_revokes_its_leases_and_spares_the_host_token),
		STORY(a_token_of_one_task_takes_its_leases_along),
		STORY(a_supplied_token_is_never_revoked),
		STORY(a_fetch_in_flight_is_awaited_and_its_namesake_starts_clean),
		STORY(a_restart_mints_nothing_even_while_the_server_is_down),
		STORY(a_restart_puts_off_no_renewal_that_is_due),
		STORY(a_lost_login_record_costs_no_lease),
		STORY(state_is_bound_to_its_server_but_not_to_its_tuning),
		STORY(a_restored_secret_that_nobody_wants_goes_after_a_minute),
		STORY(a_crash_does_not_lose_a_rotate_and_a_cold_one_spares_pins),
		STORY(a_successor_shows_no_lease_that_is_not_yet_on_the_disk),
		STORY(the_leases_of_a_killed_run_are_revoked_without_its_configuration),
		STORY(a_revocation_is_forgotten_once_the_lease_has_ended_anyway),
		STORY(login_state_reaches_the_next_run),
		STORY(times_move_with_a_reboot),
		STORY(no_damage_to_a_record_keeps_a_task_from_its_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
