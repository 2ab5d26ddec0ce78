#include "tests/unit/state_dir.h"

#include "mount/report/metrics.h"

#include <errno.h>
#include <string.h>

static void write_page(struct buf *page, const char *status_text)
{
	struct err err;
	AUTO_JSON json_t *status = json_parse(status_text, strlen(status_text), &err);

	assert_non_null(status);
	metrics_write(page, metrics_take(json_incref(status)));
}

static void secrets_of_one_path_share_a_series_with_the_earliest_end(void **unused UNUSED)
{
	AUTO_BUF struct buf page = { 0 };

	write_page(&page, "{\"tasks\": [{\"name\": \"t\", \"state\": \"fresh\", \"secrets\": ["
			  "{\"provider\": \"vault\", \"path\": \"p\", \"state\": \"fresh\","
			  " \"expires_at\": \"2001-01-01T00:00:00Z\"},"
			  "{\"provider\": \"vault\", \"path\": \"p\", \"state\": \"fresh\","
			  " \"expires_at\": \"2999-01-01T00:00:00Z\"}]}]}");
	assert_contains(page.data,
			"_state{task=\"t\",provider=\"vault\",path=\"p\",state=\"fresh\"} 2\n");
	assert_contains(page.data, "_expiry_seconds{task=\"t\",provider=\"vault\",path=\"p\"} -");
	assert_contains(page.data, "leasefs_tasks{state=\"fresh\"} 1\n");
	assert_contains(page.data, "leasefs_tasks{state=\"stale\"} 0\n");
}

static void a_name_cannot_forge_a_sample(void **unused UNUSED)
{
	AUTO_BUF struct buf page = { 0 };

	write_page(&page, "{\"tasks\": [{\"name\": \"a\\\"} 1\\nup\\\\\", \"ready\": true}]}");
	assert_contains(page.data, "leasefs_task_ready{task=\"a\\\"} 1\\\\x0aup\\\\\"} 1\n");
}

static void requests_are_counted_and_timed(void **unused UNUSED)
{
	static const struct engine_event events[] = {
		{ .what = "renew", .provider = "vault", .took_ms = 5 },
		{ .what = "renew",
		  .provider = "vault",
		  .took_ms = 60000,
		  .outcome = OUTCOME_OUTAGE },
		{ .what = "probe", .provider = "vault", .outcome = OUTCOME_OUTAGE },
		{ .what = "fetch", .provider = "vault", .replaced = true },
		{ .what = "expire" },
	};
	AUTO_BUF struct buf page = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(events); i++)
		metrics_lease(&events[i]);
	write_page(&page, "{}");
	assert_contains(page.data, "leasefs_renewals_total{provider=\"vault\"} 1\n");
	assert_contains(page.data, "leasefs_rotations_total{provider=\"vault\"} 1\n");
	assert_contains(page.data, "leasefs_errors_total{provider=\"vault\"} 1\n");
	assert_contains(page.data, "operation=\"renew\",outcome=\"outage\"} 1\n");
	assert_contains(page.data, "operation=\"renew\",le=\"0.005\"} 1\n");
	assert_contains(page.data, "operation=\"renew\",le=\"30\"} 1\n");
	assert_contains(page.data, "operation=\"renew\",le=\"+Inf\"} 2\n");
	assert_contains(page.data, "_sum{provider=\"vault\",operation=\"renew\"} 60.005\n");
}

static void a_malformed_address_is_refused(void **unused UNUSED)
{
	static const char *const bad[] = {
		"",   "9463",         "127.0.0.1",   "127.0.0.1:0",
		"[:", "127.0.0.1:9x", "[::1]:70000", "name.invalid:9463"
	};
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_int_equal(metrics_configure(bad[i], &err), -1);
		assert_int_equal(err.code, EINVAL);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(secrets_of_one_path_share_a_series_with_the_earliest_end),
		cmocka_unit_test(a_name_cannot_forge_a_sample),
		cmocka_unit_test(requests_are_counted_and_timed),
		cmocka_unit_test(a_malformed_address_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
