#include "tests/unit/state_dir.h"

#include "mount/report/metrics.h"

#include <string.h>

static void write_page(struct buf *text, const struct metrics_task *task)
{
	struct metrics_page *page = metrics_take(0, NULL);

	if (task)
		metrics_add_task(page, task);
	metrics_write(text, page);
}

static void secrets_of_one_path_share_a_series_with_the_earliest_end(void **unused UNUSED)
{
	const struct query query = { .provider = PROVIDER_VAULT, .path = (char[]){ "p" } };
	const struct task_secret secrets[] = {
		{ .query = &query, .state = SECRET_FRESH, .end = clock_now() - HOUR },
		{ .query = &query, .state = SECRET_FRESH, .end = clock_now() + DAY },
	};
	AUTO_BUF struct buf page = { 0 };

	write_page(&page, &(struct metrics_task){ .name = "t",
						  .state = SECRET_FRESH,
						  .secrets = secrets,
						  .secret_count = 2 });
	assert_contains(page.data,
			"_state{task=\"t\",provider=\"vault\",path=\"p\",state=\"fresh\"} 2\n");
	assert_contains(page.data, "_expiry_seconds{task=\"t\",provider=\"vault\",path=\"p\"} -");
	assert_contains(page.data, "leasefs_tasks{state=\"fresh\"} 1\n");
	assert_contains(page.data, "leasefs_tasks{state=\"stale\"} 0\n");
}

static void a_name_cannot_forge_a_sample(void **unused UNUSED)
{
	AUTO_BUF struct buf page = { 0 };

	write_page(&page, &(struct metrics_task){ .name = "a\"} 1\nup\\", .ready = true });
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
	write_page(&page, NULL);
	assert_contains(page.data, "leasefs_renewals_total{provider=\"vault\"} 1\n");
	assert_contains(page.data, "leasefs_rotations_total{provider=\"vault\"} 1\n");
	assert_contains(page.data, "leasefs_errors_total{provider=\"vault\"} 1\n");
	assert_contains(page.data, "operation=\"renew\",outcome=\"outage\"} 1\n");
	assert_contains(page.data, "operation=\"renew\",le=\"0.005\"} 1\n");
	assert_contains(page.data, "operation=\"renew\",le=\"30\"} 1\n");
	assert_contains(page.data, "operation=\"renew\",le=\"+Inf\"} 2\n");
	assert_contains(page.data, "_sum{provider=\"vault\",operation=\"renew\"} 60.005\n");
}

static void changes_are_shown_by_task_and_counted_from_zero(void **unused UNUSED)
{
	AUTO_BUF struct buf page = { 0 }, idle = { 0 };

	metrics_change(&(struct task_event){ .what = "rejected" });
	write_page(&page, &(struct metrics_task){ .name = "t", .change = { APPLIED_NO, 2, true } });
	assert_contains(page.data, "leasefs_task_applied{task=\"t\"} 0\n");
	assert_contains(page.data, "leasefs_task_rejected_blocks{task=\"t\"} 2\n");
	assert_contains(page.data, "leasefs_task_action_failed{task=\"t\"} 1\n");
	assert_contains(page.data, "leasefs_change_events_total{event=\"rejected\"} 1\n");
	assert_contains(page.data, "leasefs_change_events_total{event=\"applied\"} 0\n");
	write_page(&idle, &(struct metrics_task){ .name = "t" });
	assert_contains(idle.data, "leasefs_task_applied{task=\"t\"} 1\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(secrets_of_one_path_share_a_series_with_the_earliest_end),
		cmocka_unit_test(a_name_cannot_forge_a_sample),
		cmocka_unit_test(requests_are_counted_and_timed),
		cmocka_unit_test(changes_are_shown_by_task_and_counted_from_zero),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
