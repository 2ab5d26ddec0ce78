#include "tests/unit/state_dir.h"

#include "backend/base/loop.h"
#include "backend/provider/type.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WITH_PROVIDER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static struct provider *provider;

/* The last reply. */
static struct {
	bool came;
	struct reply reply;
	struct buf error, lease_id, data;
} last;

static void reopen(void)
{
	AUTO_JSON json_t *server =
		json_pack("{s:s, s:s}", "provider", "local", "state_dir", STATE_DIR);

	if (provider)
		provider->ops->close(provider);
	provider = local_type.open(server);
}

static int set_up(void **unused)
{
	alarm(60);
	reopen();
	return scratch_enter(unused);
}

static int tear_down(void **unused)
{
	provider->ops->close(provider);
	provider = NULL;
	return scratch_leave(unused);
}

static void keep(struct buf *copy, const char *text)
{
	buf_free(copy);
	buf_add_str(copy, text ? text : "");
}

static void on_reply(struct call *call UNUSED, const struct reply *reply)
{
	last.came = true;
	last.reply = *reply;
	keep(&last.error, reply->error);
	keep(&last.lease_id, reply->lease_id);
	buf_free(&last.data);
	json_write(&last.data, reply->value);
}

static enum outcome ask(enum call_op op, enum query_kind kind, const char *path, const char *id)
{
	AUTO_QUERY struct query query = { 0 };
	struct call call = { .op = op, .query = &query, .lease_id = id, .done = on_reply };

	query_init(&query, PROVIDER_LOCAL, kind, path, NULL);
	last.came = false;
	provider->ops->send(provider, &call);
	assert_false(last.came);
	while (!last.came)
		loop_turn();
	return last.reply.outcome;
}

static enum outcome fetch(const char *path)
{
	return ask(CALL_FETCH, QUERY_READ, path, NULL);
}

/* As if `elapsed` had passed since the lease was fetched. */
static enum outcome renew_after(msec_t elapsed, const char *id)
{
	static msec_t fetched;

	if (!elapsed)
		fetched = timer_now();
	timer_advance(fetched + elapsed);
	return ask(CALL_RENEW, QUERY_READ, "gen", id);
}

static void each_failure_has_its_class_and_its_remedy(void **unused UNUSED)
{
	assert_int_equal(ask(CALL_LOGIN, QUERY_READ, "", NULL), OUTCOME_OK);
	assert_int_equal(fetch("app/db"), OUTCOME_MISSING);
	assert_contains(last.error.data, "local read app/db: ");
	assert_contains(last.error.data, "leasefs store put app/db");
	assert_int_equal(ask(CALL_FETCH, QUERY_WRITE, "pki/issue/x", NULL), OUTCOME_FAILED);
	put_value("app/db", "one");
	assert_int_equal(fetch("app/db"), OUTCOME_OK);
	lose_active_key();
	assert_int_equal(fetch("app/db"), OUTCOME_FAILED);
	assert_contains(last.error.data, "is lost");
}

static void bytes_that_are_not_text_survive_json(void **unused UNUSED)
{
	put_value("a", "\xff\xfe"
		       "12");
	assert_int_equal(fetch("a"), OUTCOME_OK);
	assert_string_equal(last.data.data, "{\"binary\":[\"v\"],\"data\":{\"v\":\"//4xMg==\"}}");
}

static void a_list_has_one_level(void **unused UNUSED)
{
	static const char *const paths[] = { "a/b", "a/b-c", "a/b/c", "a/b/d/e", "ab" };

	for (size_t i = 0; i < ARRAY_LEN(paths); i++)
		put_value(paths[i], "");
	assert_int_equal(ask(CALL_FETCH, QUERY_LIST, "a/", NULL), OUTCOME_OK);
	assert_string_equal(last.data.data, "{\"data\":{\"keys\":[\"b\",\"b-c\",\"b/\"]}}");
	assert_int_equal(ask(CALL_FETCH, QUERY_LIST, "", NULL), OUTCOME_OK);
	assert_string_equal(last.data.data, "{\"data\":{\"keys\":[\"a/\",\"ab\"]}}");
}

static void a_generated_lease_is_renewed_to_its_maximum_across_a_restart(void **unused UNUSED)
{
	AUTO_KEYRING struct keyring *keyring = keyring_new(STATE_DIR, NULL);
	AUTO_ENTRY struct entry entry = { json_pack("{s:s}", "v", ""), 10 * SECOND, 25 * SECOND };
	AUTO_ENTRY struct entry old = { 0 };
	AUTO_FREE char *id = NULL, *value = NULL;
	struct err err;

	assert_int_equal(store_replace(keyring, "gen", &entry, &old, &err), 0);
	assert_int_equal(fetch("gen"), OUTCOME_OK);
	value = xmemdup(last.data.data, strcspn(last.data.data, "}"));
	assert_int_equal(fetch("gen"), OUTCOME_OK);
	assert_null(str_after(last.data.data, value));
	assert_true(last.reply.renewable && last.reply.ttl_ms == 10 * SECOND);
	id = buf_take(&last.lease_id);
	reopen();
	assert_int_equal(renew_after(0, id), OUTCOME_OK);
	assert_true(!last.reply.capped && last.reply.ttl_ms == 10 * SECOND);
	assert_int_equal(renew_after(0, "gen/unknown"), OUTCOME_GONE);
	assert_int_equal(renew_after(16 * SECOND, id), OUTCOME_OK);
	assert_true(last.reply.capped && last.reply.ttl_ms <= 9 * SECOND);
	assert_int_equal(renew_after(25 * SECOND, id), OUTCOME_GONE);
}

static void a_cancelled_call_is_not_answered(void **unused UNUSED)
{
	AUTO_QUERY struct query query = { 0 };
	struct call calls[] = { { .op = CALL_LOGIN }, { .op = CALL_FETCH, .query = &query } };

	query_init(&query, PROVIDER_LOCAL, QUERY_READ, "a", NULL);
	for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
		provider->ops->send(provider, &calls[i]);
		provider->ops->cancel(provider, &calls[i]);
	}
	reopen();
	for (int i = 0; i < 20; i++)
		assert_int_equal(fetch("a"), OUTCOME_MISSING);
}

struct probe {
	struct watch watch;
	struct query query;
	bool changed;
};

static void on_change(struct watch *watch)
{
	container_of(watch, struct probe, watch)->changed = true;
}

static void await_change(struct probe *probe)
{
	while (!probe->changed)
		loop_turn();
	/* Lets the other events of the same change through. */
	for (int i = 0; i < 5; i++)
		fetch("idle");
	probe->changed = false;
}

static void a_watch_sees_a_store_that_is_created_or_replaced_later(void **unused UNUSED)
{
	struct probe probes[3] = { 0 }, *own = &probes[0], *list = &probes[1], *other = &probes[2];

	query_init(&own->query, PROVIDER_LOCAL, QUERY_READ, "a/b", NULL);
	query_init(&list->query, PROVIDER_LOCAL, QUERY_LIST, "a", NULL);
	query_init(&other->query, PROVIDER_LOCAL, QUERY_READ, "c", NULL);
	for (size_t i = 0; i < ARRAY_LEN(probes); i++) {
		probes[i].watch = (struct watch){ .query = &probes[i].query, .changed = on_change };
		provider->ops->watch(provider, &probes[i].watch);
		assert_int_equal(probes[i].watch.poll_ms, 0);
	}
	put_value("a/b", "one");
	await_change(own);
	assert_int_equal(rename(STATE_DIR "/store", "moved"), 0);
	await_change(own);
	put_value("a/b", "two");
	await_change(own);
	list->changed = other->changed = false;
	put_value("a/b", "three");
	await_change(own);
	assert_true(list->changed && !other->changed);
	for (size_t i = 0; i < ARRAY_LEN(probes); i++) {
		provider->ops->unwatch(provider, &probes[i].watch);
		query_free(&probes[i].query);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_PROVIDER(each_failure_has_its_class_and_its_remedy),
		WITH_PROVIDER(bytes_that_are_not_text_survive_json),
		WITH_PROVIDER(a_list_has_one_level),
		WITH_PROVIDER(a_cancelled_call_is_not_answered),
		WITH_PROVIDER(a_watch_sees_a_store_that_is_created_or_replaced_later),
		WITH_PROVIDER(a_generated_lease_is_renewed_to_its_maximum_across_a_restart),
	};
	struct err err;

	return loop_init(&err) < 0 ? EXIT_FAILURE : cmocka_run_group_tests(tests, NULL, NULL);
}
