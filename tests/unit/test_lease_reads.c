/* Values without a lease: sharing, polling, watching, and secrets that cannot be had. */
#include "backend/base/limits.h"
#include "tests/unit/lease_story.h"

static struct model_secret *add_kv(const char *path)
{
	return model_add(path, MODEL_KV, 0, 0);
}

static struct secret *read_as_task(int number, const char *path)
{
	AUTO_FREE char *id = xasprintf("task-%d", number);

	return story_read(story_open(id), path);
}

static void a_thousand_tasks_cost_one_read_a_period_and_change_together(void **state UNUSED)
{
	struct model_secret *kv = add_kv("kv");
	struct secret *first = read_as_task(0, "kv"), *last = NULL;

	for (int i = 1; i < 1000; i++)
		last = read_as_task(i, "kv");
	story_at(20);
	assert_string_equal(story_key(last), "v1");
	assert_in_range(kv->fetches, 1, 12);
	story_at(SECOND);
	kv->fetches = story.changes = 0;
	story_at(10 * MINUTE);
	assert_in_range(kv->fetches, 10, 11);
	assert_int_equal(story.changes, 0);
	model_put(kv);
	story_await_new_lease(first);
	assert_string_equal(story_key(last), "v2");
}

static void a_new_task_never_gets_a_value_read_before_it_asked(void **state UNUSED)
{
	struct model_secret *kv = add_kv("kv");
	struct secret *late;

	read_as_task(0, "kv");
	story_at(story_await_call(CALL_FETCH) + SECOND);
	story_at(story_await_call(CALL_FETCH) + 6);
	model_put(kv);
	late = read_as_task(1, "kv");
	story_await_new_lease(late);
	assert_string_equal(story_key(late), "v2");
}

static void a_new_task_costs_the_same_among_many(void **state UNUSED)
{
	add_kv("kv");
	for (int i = 0; i < 2000; i++)
		read_as_task(i, "kv");
	story_at(SECOND);
	story.timers_fired = 0;
	read_as_task(2000, "kv");
	story_at(2 * SECOND);
	assert_in_range(story.timers_fired, 1, 10);
}

static void reads_are_not_shared_between_logins(void **state UNUSED)
{
	struct model_secret *kv = add_kv("kv");

	story_use_auth("{\"method\": \"jwt\", \"value\": \"a.b.c\"}", true);
	read_as_task(0, "kv");
	read_as_task(1, "kv");
	story_at(90 * SECOND);
	assert_int_equal(model.calls[CALL_LOGIN], 2);
	assert_int_equal(kv->fetches, 4);
}

static void two_spellings_of_one_secret_change_together(void **state UNUSED)
{
	struct model_secret *kv = add_kv("kv/data/app");
	struct owner *owner = story_open("web");
	struct secret *brief = story_read(owner, "kv/app"),
		      *full = story_read(owner, "kv/data/app");

	kv->canonical_path = "kv/data/app";
	add_kv("kv/app")->same_as = kv;
	story_at(SECOND);
	assert_string_equal(secret_view(brief).path, "kv/data/app");
	for (int i = 0; i < 10; i++) {
		model_put(kv);
		story_await_new_lease(i % 2 ? brief : full);
		assert_string_equal(story_key(brief), story_key(full));
	}
}

static void a_thousand_first_reads_go_at_full_speed(void **state UNUSED)
{
	struct owner *owner = story_open("web");

	for (int i = 0; i < 1000; i++) {
		AUTO_FREE char *path = xasprintf("kv/%d", i);

		add_kv(path);
		story_read(owner, path);
	}
	story_at(10 + 100 * 10);
	assert_int_equal(owner_fetching_since(owner), 0);
	assert_int_equal(model.most_in_flight, 10);
}

static void refresh_answers_only_with_a_read_sent_after_it(void **state UNUSED)
{
	struct model_secret *kv = add_kv("kv");
	struct owner *owner = story_open("web");
	struct secret *secret = story_read(owner, "kv");
	const char *error;

	story_at(16);
	model_put(kv);
	owner_refresh(owner);
	story_at(29);
	assert_true(owner_request_pending(owner, NULL));
	story_at(30);
	assert_false(owner_request_pending(owner, &error));
	assert_null(error);
	assert_string_equal(story_key(secret), "v2");

	kv->refusal = OUTCOME_DENIED;
	owner_refresh(owner);
	story_at(40);
	assert_false(owner_request_pending(owner, &error));
	assert_string_equal(error, "vault kv: refused");
}

static void a_static_credential_is_read_when_it_is_due_to_change(void **state UNUSED)
{
	struct model_secret *role = add_kv("static");
	struct secret *secret = story_read(story_open("web"), "static");

	role->changes_at = timer_now() + 20 * SECOND;
	story_at(24 * SECOND);
	assert_in_range(role->fetches, 5, 6);
	model_put(role);
	assert_in_range(story_await_new_lease(secret), 24 * SECOND, 25 * SECOND + 10);
}

static void a_deleted_secret_keeps_its_value_and_its_return_is_no_change(void **state UNUSED)
{
	struct model_secret *kv = add_kv("kv");
	struct secret *secret = story_read(story_open("web"), "kv");
	const struct lease *value;
	msec_t read_at;

	story_at(SECOND);
	value = secret_view(secret).lease;
	kv->refusal = OUTCOME_MISSING;
	read_at = story_await_call(CALL_FETCH);
	story_at(DAY);
	expect_state(secret, SECRET_STALE);
	assert_int_equal(timer_now() - secret_view(secret).trouble_since, DAY - read_at - 10);
	expect_error(secret, "vault kv: no such secret");
	kv->refusal = OUTCOME_OK;
	story_at(DAY + 16 * SECOND);
	expect_state(secret, SECRET_FRESH);
	assert_ptr_equal(secret_view(secret).lease, value);
}

static void a_missing_secret_is_tried_every_second_while_somebody_waits(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *secret = story_read(owner, "kv");

	story_at(HOUR);
	expect_state(secret, SECRET_MISSING);
	assert_in_range(model.calls[CALL_FETCH], 240, 480);
	owner_hurry(owner, timer_now() + MINUTE);
	story_at(HOUR + 40 * SECOND);
	add_kv("kv");
	assert_in_range(story_await_new_lease(secret), HOUR + 40 * SECOND, HOUR + 41 * SECOND + 10);
}

static void a_refused_login_is_denied_and_a_refused_token_is_no_loop(void **state UNUSED)
{
	struct secret *secret = story_read(story_open("web"), "kv");

	model.login_refused = true;
	story_at(10);
	expect_state(secret, SECRET_DENIED);
	model.login_refused = false;
	add_kv("kv")->refusal = OUTCOME_BAD_TOKEN;
	story_at(10 * MINUTE);
	assert_in_range(model.calls[CALL_LOGIN], 30, 90);
}

static void a_provider_that_is_not_configured_is_named(void **state UNUSED)
{
	struct secret *secret;

	json_decref(story.source.server);
	story.source.server = NULL;
	secret = story_read(story_open("web"), "kv");
	expect_state(secret, SECRET_FAILED);
	expect_error(secret,
		     "vault read kv: vault is not configured: add a vault block or set VAULT_ADDR");
	story_at(HOUR);
	assert_int_equal(model.calls[CALL_LOGIN], 0);
}

static void a_watched_secret_is_never_polled(void **state UNUSED)
{
	struct model_secret *kv = add_kv("kv"), *role = model_add("db", MODEL_DATABASE, 9 * DAY, 0);
	struct owner *owner = story_open("web");
	struct secret *secret = story_read(owner, "kv"), *db = story_read(owner, "db");

	model.watchable = true;
	role->refusal = OUTCOME_MISSING;
	story_at(SECOND);
	story.timers_fired = 0;
	story_at(DAY);
	assert_int_equal(story.timers_fired, 0);
	model_put(kv);
	assert_int_equal(story_await_new_lease(secret), DAY + 10);
	model_put(role);
	assert_int_equal(story_await_new_lease(db), DAY + 25);
	assert_int_equal(model.watch_count, 2);
}

static void a_change_to_what_minted_a_lease_renews_it_once(void **state UNUSED)
{
	struct model_secret *role = model_add("db", MODEL_DATABASE, DAY, 0);
	struct secret *secret = story_read(story_open("web"), "db");

	model.watchable = true;
	story_at(MINUTE);
	assert_int_equal(model.calls[CALL_RENEW], 0);
	model_put(role);
	story_at(MINUTE + SECOND);
	assert_int_equal(model.calls[CALL_RENEW], 1);
	story_at(HOUR);
	assert_int_equal(model.calls[CALL_RENEW], 1);
	assert_int_equal(model.calls[CALL_FETCH], 1);
	expect_state(secret, SECRET_FRESH);
}

static void a_minted_secret_that_turns_plain_is_watched(void **state UNUSED)
{
	struct model_secret *entry = model_add("entry", MODEL_CERTIFICATE, HOUR, 0);
	struct secret *secret = story_read(story_open("web"), "entry");
	msec_t now;

	model.watchable = true;
	story_at(SECOND);
	entry->kind = MODEL_KV;
	story_at(now = story_await_new_lease(secret) + SECOND);
	model_put(entry);
	assert_int_equal(story_await_new_lease(secret), now + 10);
}

static void a_watch_follows_its_token(void **state UNUSED)
{
	struct secret *secret = story_read(story_open("web"), "kv");

	add_kv("kv");
	model.watchable = true;
	model.token_ttl_ms = model.token_max_ttl_ms = HOUR;
	story_at(HOUR + SECOND);
	assert_int_equal(model.calls[CALL_LOGIN], 2);
	assert_int_equal(model.watch_count, 1);
	expect_state(secret, SECRET_FRESH);
}

static void a_task_has_no_more_secrets_than_the_limit(void **state UNUSED)
{
	struct owner *owner = story_open("web");
	struct secret *last = NULL;

	for (int i = 0; i < LIMIT_SECRETS_PER_TASK; i++) {
		AUTO_FREE char *path = xasprintf("kv/%d", i);

		assert_non_null(last = story_read(owner, path));
	}
	assert_null(story_read(owner, "another"));
	assert_non_null(story_read(owner, "kv/0"));
	secret_release(last);
	assert_non_null(story_read(owner, "another"));
}

static void a_deleted_secret_is_withdrawn_until_it_is_back(void **state UNUSED)
{
	struct model_secret *kv = add_kv("kv");
	struct secret *secret = read_as_task(0, "kv");

	story_at(SECOND);
	assert_false(secret_view(secret).withdrawn);
	kv->refusal = OUTCOME_MISSING;
	story_at(2 * MINUTE);
	assert_true(secret_view(secret).withdrawn);
	kv->refusal = OUTCOME_DENIED;
	story_at(4 * MINUTE);
	story_restart(true);
	secret = read_as_task(0, "kv");
	engine_resume(story.engine);
	assert_true(secret_view(secret).withdrawn);
	expect_state(secret, SECRET_STALE);
	kv->refusal = OUTCOME_OK;
	story_at(5 * MINUTE);
	assert_false(secret_view(secret).withdrawn);
}

static void a_secret_is_repeated_as_often_as_the_most_eager_block_asks(void **state UNUSED)
{
	struct model_secret *write = model_add("write", MODEL_WRITE, 0, 0), *kv = add_kv("kv");
	struct model_secret *cert = model_add("cert", MODEL_CERTIFICATE, HOUR, 0);
	struct owner_spec spec = story_spec("task");
	struct owner *owner = story_open("task");
	struct secret *secrets[] = { story_write(owner, "write"), story_read(owner, "kv"),
				     story_write(owner, "cert") };

	for (size_t i = 0; i < ARRAY_LEN(secrets); i++) {
		secret_repeat_every(secrets[i], 20 * SECOND);
		secret_repeat_every(secrets[i], 10 * SECOND);
		secret_repeat_every(secrets[i], 0);
	}
	story_at(55 * SECOND);
	assert_int_equal(write->minted, 6);
	assert_in_range(kv->fetches, 6, 7);
	assert_int_equal(cert->minted, 1);
	owner_update(owner, &spec);
	secret_repeat_every(secrets[0], 0);
	story_at(10 * MINUTE);
	assert_int_equal(write->minted, 6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORY(a_thousand_tasks_cost_one_read_a_period_and_change_together),
		STORY(a_new_task_never_gets_a_value_read_before_it_asked),
		STORY(a_new_task_costs_the_same_among_many),
		STORY(reads_are_not_shared_between_logins),
		STORY(two_spellings_of_one_secret_change_together),
		STORY(a_thousand_first_reads_go_at_full_speed),
		STORY(refresh_answers_only_with_a_read_sent_after_it),
		STORY(a_static_credential_is_read_when_it_is_due_to_change),
		STORY(a_deleted_secret_keeps_its_value_and_its_return_is_no_change),
		STORY(a_missing_secret_is_tried_every_second_while_somebody_waits),
		STORY(a_refused_login_is_denied_and_a_refused_token_is_no_loop),
		STORY(a_provider_that_is_not_configured_is_named),
		STORY(a_watched_secret_is_never_polled),
		STORY(a_change_to_what_minted_a_lease_renews_it_once),
		STORY(a_minted_secret_that_turns_plain_is_watched),
		STORY(a_watch_follows_its_token),
		STORY(a_task_has_no_more_secrets_than_the_limit),
		STORY(a_deleted_secret_is_withdrawn_until_it_is_back),
		STORY(a_secret_is_repeated_as_often_as_the_most_eager_block_asks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
