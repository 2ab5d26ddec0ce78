#include "backend/provider/query.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

struct asked {
	enum provider_kind provider;
	enum query_kind kind;
	const char *path, *params;
};

static void make(struct query *query, struct asked asked)
{
	struct err err;
	AUTO_JSON json_t *params =
		asked.params ? json_parse(asked.params, strlen(asked.params), &err) : NULL;

	query_init(query, asked.provider, asked.kind, asked.path, params);
}

static bool one_secret(struct asked left, struct asked right)
{
	AUTO_QUERY struct query a = { 0 };
	AUTO_QUERY struct query b = { 0 };

	make(&a, left);
	make(&b, right);
	return streq(a.key, b.key);
}

static struct asked reading(enum provider_kind provider, const char *path)
{
	return (struct asked){ provider, QUERY_READ, path, NULL };
}

static struct asked writing(const char *params)
{
	return (struct asked){ PROVIDER_VAULT, QUERY_WRITE, "a/b", params };
}

static void spellings_of_one_request_are_one_secret(void **state UNUSED)
{
	assert_true(
		one_secret(reading(PROVIDER_VAULT, "/a//./b/"), reading(PROVIDER_VAULT, "a/b")));
	assert_true(one_secret(writing("{\"x\":\"1\",\"y\":\"2\"}"),
			       writing("{\"y\":\"2\",\"x\":\"1\"}")));
	assert_true(one_secret(writing("{\"ttl\":60,\"on\":true}"),
			       writing("{\"ttl\":\"60\",\"on\":\"true\"}")));
	assert_true(one_secret(writing(NULL), writing("{}")));
}

static void different_requests_never_share_a_secret(void **state UNUSED)
{
	const struct asked all[] = {
		reading(PROVIDER_VAULT, "a/b"),
		reading(PROVIDER_VAULT, "a/b?version=1"),
		reading(PROVIDER_VAULT, "a/.b"),
		reading(PROVIDER_LOCAL, "a/b"),
		reading(PROVIDER_NOMAD, "a/b"),
		reading(PROVIDER_NOMAD, "a/b/"),
		{ PROVIDER_VAULT, QUERY_LIST, "a/b", NULL },
		writing("{}"),
		writing("{\"x\":\"1\"}"),
		writing("{\"x\":\"1\\u0000\"}"),
		writing("{\"x\":[\"1\"]}"),
		writing("{\"x\\u0000\":\"1\"}"),
	};

	for (size_t i = 0; i < ARRAY_LEN(all); i++)
		for (size_t j = 0; j < ARRAY_LEN(all); j++)
			assert_int_equal(one_secret(all[i], all[j]), i == j);
}

static void a_stored_query_comes_back_as_the_same_secret(void **state UNUSED)
{
	AUTO_QUERY struct query query = { 0 };
	AUTO_QUERY struct query back = { 0 };
	AUTO_JSON json_t *stored = NULL;

	make(&query, writing("{\"ratio\":1.10,\"ttl\":60}"));
	stored = query_to_json(&query);
	assert_true(query_from_json(&back, stored));
	assert_string_equal(back.key, query.key);
	assert_true(json_equal(back.params, query.params));
	json_object_set_new(stored, "provider", json_string("etcd"));
	assert_false(query_from_json(&back, stored));
	assert_false(query_from_json(&back, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spellings_of_one_request_are_one_secret),
		cmocka_unit_test(different_requests_never_share_a_secret),
		cmocka_unit_test(a_stored_query_comes_back_as_the_same_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
