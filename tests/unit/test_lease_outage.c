/* A server that is down, slow or lying. */
#include "backend/provider/table.h"
#include "tests/unit/lease_story.h"

static int64_t server_figure(const char *name)
{
	AUTO_JSON json_t *status = engine_servers_status(story.engine);

	return json_get_int(json_array_get(status, 0), name, -1);
}

static struct secret *add_tasks(int count, const char *path)
{
	struct secret *last = NULL;

	for (int i = 0; i < count; i++) {
		AUTO_FREE char *id = xasprintf("%s-%d", path, i);

		last = story_read(story_open(id), path);
	}
	return last;
}

static unsigned calls_but_probes(void)
{
	unsigned total = 0;

	for (enum call_op op = 0; op < CALL_PROBE; op++)
		total += model.calls[op];
	return total;
}

static void an_outage_costs_one_probe_a_second_and_a_few_lines(void **state UNUSED)
{
	struct secret *db = add_tasks(100, "db"), *kv = add_tasks(1, "kv"), *late;
	unsigned calls, probes;

	model_add("db", MODEL_DATABASE, HOUR, 0);
	model_add("kv", MODEL_KV, 0, 0);
	story_at(SECOND);
	model.sealed = true;
	story_at(2 * MINUTE);
	expect_state(kv, SECRET_STALE);
	expect_state(db, SECRET_FRESH);
	late = story_read(story_open("late"), "db");
	story_at(2 * MINUTE);
	expect_state(late, SECRET_PENDING);
	expect_error(late, "vault read db: Vault is sealed");

	calls = calls_but_probes();
	probes = model.calls[CALL_PROBE];
	story_at(42 * MINUTE);
	assert_int_equal(calls_but_probes(), calls);
	assert_int_equal(model.calls[CALL_PROBE] - probes, 40 * 60);
	expect_state(db, SECRET_STALE);
	assert_in_range(server_figure("down_for_ms"), 41 * MINUTE - 20, 42 * MINUTE);

	model.sealed = false;
	story_at(43 * MINUTE);
	expect_state(db, SECRET_FRESH);
	assert_int_equal(model.calls[CALL_RENEW], 100);
	assert_int_equal(story_logged(" is down"), 1);
	assert_int_equal(story_logged("still down"), 8);
	assert_int_equal(story_logged(" is back"), 1);
	assert_int_equal(story_logged("\n"), 10);
}

static void recovery_goes_by_deadline_at_a_bounded_rate(void **state UNUSED)
{
	struct secret *urgent = add_tasks(1, "short");
	unsigned before;

	model_add("db", MODEL_DATABASE, HOUR, 0);
	model_add("short", MODEL_DATABASE, 45 * MINUTE, 45 * MINUTE);
	add_tasks(2000, "db");
	story_at(MINUTE);
	model.sealed = true;
	story_at(50 * MINUTE);
	expect_state(urgent, SECRET_EXPIRED);
	model.sealed = false;
	before = calls_but_probes();
	assert_in_range(story_await_new_lease(urgent), 50 * MINUTE, 50 * MINUTE + 1030);
	story_at(story_now() + 970);
	assert_in_range(calls_but_probes() - before, 48, 51);
	story_at(story_now() + 10 * SECOND);
	assert_int_equal(calls_but_probes() - before, 2001);
}

static void a_probe_that_lies_causes_no_flood_and_no_second_line(void **state UNUSED)
{
	unsigned before;

	model_add("db", MODEL_DATABASE, HOUR, 0);
	add_tasks(500, "db");
	story_at(MINUTE);
	model.sealed = model.probe_lies = true;
	story_at(31 * MINUTE);
	before = calls_but_probes();
	story_at(41 * MINUTE);
	assert_in_range(calls_but_probes() - before, 500, 610);
	assert_int_equal(story_logged("answers its probe, but a call failed"), 2);
	assert_int_equal(story_logged("\n"), 2);
}

static void reads_that_recover_together_do_not_stay_together(void **state UNUSED)
{
	struct owner *owner = story_open("web");

	for (int i = 0; i < 600; i++) {
		AUTO_FREE char *path = xasprintf("kv/%d", i);

		model_add(path, MODEL_KV, 0, 0);
		story_read(owner, path);
	}
	story_at(SECOND);
	model.sealed = true;
	story_at(10 * MINUTE);
	model.sealed = false;
	story_at(11 * MINUTE);
	for (int i = 0; i < 60; i++) {
		unsigned before = calls_but_probes();

		story_at(story_now() + SECOND);
		assert_in_range(calls_but_probes() - before, 0, 35);
	}
}

/* Polls of a minute, lined up by a seal that lasts until minute 10. Returns the last. */
static struct secret *line_up_polls(int count, msec_t sealed_at)
{
	struct secret *last = NULL;

	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = xasprintf("kv/%d", i);

		model_add(path, MODEL_KV, 0, 0);
		last = add_tasks(1, path);
	}
	story_at(sealed_at);
	model.sealed = true;
	story_at(10 * MINUTE);
	model.sealed = false;
	return last;
}

static void polls_are_made_up_within_a_third_of_their_interval(void **state UNUSED)
{
	struct secret *last = line_up_polls(600, 10 * SECOND);
	unsigned start = calls_but_probes();

	for (int i = 0; i < 22; i++) {
		unsigned before = calls_but_probes();

		story_at(story_now() + SECOND);
		assert_in_range(calls_but_probes() - before, 0, 5 * 600 / 60);
	}
	assert_true(calls_but_probes() - start >= 600);
	expect_state(last, SECRET_FRESH);
}

static void a_lone_poll_is_made_up_at_once(void **state UNUSED)
{
	struct secret *only = line_up_polls(1, SECOND);

	story_at(story_now() + 1030);
	expect_state(only, SECRET_FRESH);
}

static void no_lease_is_lost_to_the_backlog(void **state UNUSED)
{
	struct secret *leases[100];
	unsigned numbers[100];

	for (size_t i = 0; i < ARRAY_LEN(leases); i++) {
		AUTO_FREE char *path = xasprintf("db/%zu", i);

		model_add(path, MODEL_DATABASE, 10 * MINUTE + 2 * SECOND * (msec_t)(1 + i * i / 20),
			  0);
		leases[i] = add_tasks(1, path);
	}
	story_at(SECOND);
	for (size_t i = 0; i < ARRAY_LEN(leases); i++)
		numbers[i] = story_grant(leases[i])->number;
	/* The first reads of most of these are caught by the seal, and are long overdue. */
	line_up_polls(3000, 2 * SECOND);
	story_at(30 * MINUTE);
	for (size_t i = 0; i < ARRAY_LEN(leases); i++) {
		assert_int_equal(story_grant(leases[i])->number, numbers[i]);
		expect_state(leases[i], SECRET_FRESH);
	}
}

static void waiting_in_line_is_being_served_and_an_outage_is_not(void **state UNUSED)
{
	struct owner *last, *late;
	struct secret *db;

	model_add("db", MODEL_DATABASE, HOUR, 0);
	add_tasks(2000, "db");
	db = story_read(last = story_open("last"), "db");
	story_at(2 * SECOND);
	expect_state(db, SECRET_PENDING);
	assert_true(owner_is_being_served(last));
	story_at(MINUTE);
	expect_state(db, SECRET_FRESH);
	assert_false(owner_is_being_served(last));

	model.sealed = true;
	story_read(late = story_open("late"), "db");
	story_at(MINUTE + 2 * SECOND);
	assert_false(owner_is_being_served(late));
}

static void retry_after_is_honoured(void **state UNUSED)
{
	model.sealed = true;
	model.retry_after_ms = 20 * SECOND;
	add_tasks(1, "kv");
	assert_int_equal(story_await_call(CALL_PROBE), 10);
	assert_int_equal(story_await_call(CALL_PROBE), 20 * SECOND + 20);
}

static void one_secret_that_looks_like_an_outage_does_not_stop_the_rest(void **state UNUSED)
{
	struct owner *owner = story_open("bad");
	struct secret *db = add_tasks(20, "db");
	struct model_secret *role = model_add("db", MODEL_DATABASE, 20 * SECOND, 0);

	model_add("bad", MODEL_KV, 0, 0)->refusal = OUTCOME_OUTAGE;
	story_read(owner, "bad");
	owner_hurry(owner, timer_now() + MINUTE);
	for (msec_t time = SECOND; time < HOUR; time += 333) {
		story_at(time);
		expect_state(db, SECRET_FRESH);
		assert_int_equal(server_figure("down_for_ms"), 0);
	}
	assert_true(model_alive(story_grant(db)));
	assert_int_equal(role->minted, 20);
	assert_in_range(story_logged("\n"), 1, 10);
}

static void slow_fetches_starve_no_renewal(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, 6 * SECOND, 0);

	model_add("slow", MODEL_DATABASE, HOUR, 0)->latency_ms = MINUTE;
	add_tasks(50, "db");
	story_at(SECOND);
	add_tasks(100, "slow");
	story_at(5 * MINUTE);
	assert_int_equal(role->minted, 50);
	assert_in_range(model.most_in_flight, 9, 17);
}

static void no_more_calls_are_open_than_the_provider_allows(void **state UNUSED)
{
	unsigned most = provider_type(PROVIDER_NOMAD)->most_calls;
	struct secret *last;

	json_object_set_new(story.source.server, "provider", json_string("nomad"));
	model_add("slow", MODEL_DATABASE, HOUR, 0)->latency_ms = 5 * SECOND;
	last = add_tasks((int)most * 2, "slow");
	story_at(4 * SECOND);
	assert_int_equal(model.calls[CALL_FETCH], most);
	assert_true(model.calls[CALL_PROBE] > 0);
	assert_string_equal(secret_view(last).delay, "queued behind other requests to the server");
	story_at(11 * SECOND);
	expect_state(last, SECRET_FRESH);
}

static void hang(const char *path)
{
	model_add(path, MODEL_DATABASE, HOUR, 0)->hung = true;
	model.timeout_ms = 95 * SECOND;
}

static void expect_prompt_service(const char *path)
{
	msec_t start = story_now();

	model_add(path, MODEL_DATABASE, HOUR, 0);
	assert_in_range(story_await_new_lease(add_tasks(1, path)), start, start + 30);
}

static void a_hung_path_leaves_room_on_its_mount_and_says_what_waits(void **state UNUSED)
{
	struct secret *first = story_read(story_open("first"), "db/hung"), *last;

	hang("db/hung");
	last = add_tasks(100, "db/hung");
	story_at(100);
	expect_prompt_service("db/healthy");
	story_at(2 * SECOND);
	assert_string_equal(secret_view(first).delay, "the server has not answered yet");
	assert_string_equal(secret_view(last).delay,
			    "queued behind unanswered requests for the same path");
	assert_int_equal(server_figure("down_for_ms"), 0);
}

static void a_hung_mount_leaves_room_at_every_moment(void **state UNUSED)
{
	for (int i = 0; i < 200; i++) {
		AUTO_FREE char *path = xasprintf("slow/%d", i);

		hang(path);
		add_tasks(1, path);
	}
	for (int i = 1; i < 400; i++) {
		AUTO_FREE char *path = xasprintf("db/%d", i);

		story_at((msec_t)i * 700);
		expect_prompt_service(path);
	}
}

static void one_task_cannot_take_every_place(void **state UNUSED)
{
	struct owner *owner = story_open("greedy");

	for (int i = 0; i < 200; i++) {
		AUTO_FREE char *path = xasprintf("mount-%d/role", i);

		hang(path);
		story_read(owner, path);
	}
	story_at(100);
	expect_prompt_service("db/early");
	story_at(MINUTE);
	expect_prompt_service("db/late");
}

static void a_rate_limit_slows_only_what_it_refused(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, 6 * SECOND, 0);
	struct model_secret *limited = model_add("limited", MODEL_DATABASE, HOUR, 0);
	struct secret *db = add_tasks(1, "db"), *waiting = add_tasks(200, "limited");

	limited->throttled = true;
	story_at(MINUTE);
	expect_state(db, SECRET_FRESH);
	assert_int_equal(role->minted, 1);
	assert_in_range(model.calls[CALL_FETCH], 60, 70);
	assert_int_equal(model.calls[CALL_PROBE], 0);
	limited->throttled = false;
	story_at(MINUTE + 2 * SECOND);
	expect_state(waiting, SECRET_FRESH);
}

static void a_slow_server_is_not_down(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, 30 * SECOND, 0);
	struct secret *db = add_tasks(1, "db");

	model.latency_ms = 7 * SECOND;
	assert_int_equal(story_await_new_lease(db), 14 * SECOND + 5);
	story_at(HOUR);
	assert_int_equal(role->minted, 1);
	assert_int_equal(story_logged("\n"), 0);
}

static void a_very_slow_server_replaces_no_lease(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, 30 * SECOND, 0);

	add_tasks(1, "db");
	model.latency_ms = 9 * SECOND;
	story_at(HOUR);
	assert_int_equal(role->minted, 1);
}

static void leases_whose_renewals_hang_are_replaced_in_time(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, 20 * SECOND, 0);

	add_tasks(30, "db");
	model.renewals_hang = true;
	model.timeout_ms = 30 * SECOND;
	story_at(14 * SECOND);
	assert_int_equal(role->minted, 30);
	story_at(17 * SECOND);
	assert_int_equal(role->minted, 60);
}

static void a_server_that_freezes_during_a_renewal_replaces_no_lease(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, 20 * SECOND, 0);

	add_tasks(1, "db");
	story_at(SECOND);
	model.frozen = true;
	model.timeout_ms = 10 * SECOND;
	story_at(17 * SECOND);
	assert_int_equal(role->minted, 1);
	assert_int_equal(model.calls[CALL_FETCH], 1);
}

/* The renewal reaches a leader as it freezes, and the next leader serves 12 s later. */
static void a_renewal_that_an_outage_caught_goes_again_when_it_ends(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, MINUTE, 0);

	add_tasks(1, "db");
	story_at(SECOND);
	model.frozen = true;
	model.timeout_ms = 30 * SECOND;
	while (!model.calls[CALL_RENEW])
		story_at(story_now() + 100);
	story_at(story_now() + 100);
	model.timeout_ms = 10 * SECOND;
	story_at(story_now() + 10 * SECOND);
	model.frozen = false;
	story_at(story_now() + 2 * SECOND);
	assert_int_equal(story_logged(" is back"), 1);
	story_at(70 * SECOND);
	assert_int_equal(role->minted, 1);
}

static void a_frozen_server_is_down_for_requests_in_flight_too(void **state UNUSED)
{
	struct secret *db = add_tasks(1, "db");

	model_add("db", MODEL_DATABASE, HOUR, 0)->latency_ms = 10 * MINUTE;
	story_at(20);
	model.frozen = true;
	story_at(12 * SECOND);
	expect_error(db, "vault read db: timed out");
}

static void a_fetch_whose_answer_is_lost_is_counted(void **state UNUSED)
{
	struct secret *db = add_tasks(1, "db");

	model_add("db", MODEL_DATABASE, HOUR, 0);
	story_at(10);
	model.losing_replies = true;
	story_at(SECOND);
	model.losing_replies = false;
	story_await_new_lease(db);
	assert_int_equal(server_figure("unseen_credentials"), 1);
}

static void an_outage_does_not_undo_what_the_provider_said(void **state UNUSED)
{
	struct secret *secret = add_tasks(1, "kv");

	story_at(SECOND);
	model.sealed = true;
	story_at(MINUTE);
	expect_state(secret, SECRET_MISSING);
	expect_error(secret, "vault kv: no such secret");
}

static void refresh_just_after_a_recovery_does_not_report_the_outage(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	const char *error;

	model_add("kv", MODEL_KV, 0, 0);
	story_read(owner, "kv");
	story_at(SECOND);
	model.sealed = true;
	story_at(2 * MINUTE);
	owner_refresh(owner);
	story_at(2 * MINUTE + 20);
	assert_false(owner_request_pending(owner, &error));
	assert_string_equal(error, "vault read kv: Vault is sealed");
	model.sealed = false;
	owner_refresh(owner);
	story_at(2 * MINUTE + 40);
	assert_false(owner_request_pending(owner, &error));
	assert_null(error);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORY(an_outage_costs_one_probe_a_second_and_a_few_lines),
		STORY(recovery_goes_by_deadline_at_a_bounded_rate),
		STORY(a_probe_that_lies_causes_no_flood_and_no_second_line),
		STORY(reads_that_recover_together_do_not_stay_together),
		STORY(polls_are_made_up_within_a_third_of_their_interval),
		STORY(a_lone_poll_is_made_up_at_once),
		STORY(no_lease_is_lost_to_the_backlog),
		STORY(waiting_in_line_is_being_served_and_an_outage_is_not),
		STORY(retry_after_is_honoured),
		STORY(one_secret_that_looks_like_an_outage_does_not_stop_the_rest),
		STORY(slow_fetches_starve_no_renewal),
		STORY(no_more_calls_are_open_than_the_provider_allows),
		STORY(a_hung_path_leaves_room_on_its_mount_and_says_what_waits),
		STORY(a_hung_mount_leaves_room_at_every_moment),
		STORY(one_task_cannot_take_every_place),
		STORY(a_rate_limit_slows_only_what_it_refused),
		STORY(a_slow_server_is_not_down),
		STORY(a_very_slow_server_replaces_no_lease),
		STORY(leases_whose_renewals_hang_are_replaced_in_time),
		STORY(a_server_that_freezes_during_a_renewal_replaces_no_lease),
		STORY(a_renewal_that_an_outage_caught_goes_again_when_it_ends),
		STORY(a_frozen_server_is_down_for_requests_in_flight_too),
		STORY(a_fetch_whose_answer_is_lost_is_counted),
		STORY(an_outage_does_not_undo_what_the_provider_said),
		STORY(refresh_just_after_a_recovery_does_not_report_the_outage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
