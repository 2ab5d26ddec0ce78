#include "mount/notify/plan.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>

#include <cmocka.h>

#define AUTO_PLAN CLEANUP(plan_free)

struct file {
	const char *path, *block, *version, *mode;
	int signal;
	bool lazy;
};

#define MANIFEST(...) manifest((const struct file[]){ __VA_ARGS__, { 0 } })
#define FILE_OF(path, version, mode)                                                               \
	{                                                                                          \
		path, path, version, mode, SIGHUP, false                                           \
	}

static json_t *manifest(const struct file *files)
{
	json_t *list = json_array();

	for (; files->path; files++)
		json_array_append_new(
			list, json_pack("{ss ss ss ss si sb s{ss}}", "path", files->path, "block",
					files->block, "version", files->version, "change_mode",
					files->mode, "change_signal", files->signal, "lazy",
					files->lazy, "change_script", "command", "reload"));
	return json_pack("{so}", "files", list);
}

static json_t *told_of(json_t *first)
{
	json_t *known = json_object();

	plan_commit(known, first, true);
	json_decref(first);
	return known;
}

static struct plan plan_for(json_t *known, json_t *next)
{
	struct plan plan = plan_make(known, next, true);

	json_decref(next);
	return plan;
}

static void a_restart_beats_everything(void **state UNUSED)
{
	AUTO_JSON json_t *known =
		told_of(MANIFEST(FILE_OF("a", "1", "signal"), FILE_OF("b", "1", "restart"),
				 FILE_OF("c", "1", "script")));
	AUTO_PLAN struct plan plan =
		plan_for(known, MANIFEST(FILE_OF("a", "2", "signal"), FILE_OF("b", "2", "restart"),
					 FILE_OF("c", "2", "script")));

	assert_true(plan.restart);
	assert_int_equal(plan.signals, 0);
	assert_null(plan.scripts);
}

static void each_signal_and_script_is_planned_once(void **state UNUSED)
{
	AUTO_JSON json_t *known = told_of(MANIFEST(FILE_OF("same", "1", "restart")));
	AUTO_PLAN struct plan plan = plan_for(
		known, MANIFEST(FILE_OF("same", "1", "restart"), FILE_OF("a", "1", "signal"),
				FILE_OF("b", "1", "signal"), { "c", "c", "1", "signal", 64, false },
				FILE_OF("d", "1", "script"), FILE_OF("e", "1", "script"),
				FILE_OF("f", "1", "noop")));

	assert_false(plan.restart);
	assert_int_equal(plan.signals, SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(64));
	assert_int_equal(json_array_size(plan.scripts), 1);
	assert_int_equal(json_object_size(plan.causes), 5);
}

static void a_removed_file_is_a_change(void **state UNUSED)
{
	AUTO_JSON json_t *known =
		told_of(MANIFEST(FILE_OF("a", "1", "noop"), FILE_OF("b", "1", "restart")));
	AUTO_PLAN struct plan plan = plan_for(known, MANIFEST(FILE_OF("a", "1", "noop")));

	assert_true(plan.restart);
}

static bool lazy_restarts(json_t *known, const char *version)
{
	AUTO_PLAN struct plan plan =
		plan_for(known, version ? MANIFEST({ "l/x", "l", version, "restart", 0, true },
						   { "l/y", "l", version, "restart", 0, true })
					: MANIFEST({ 0 }));

	return plan.restart;
}

static void only_a_lazy_blocks_first_value_is_silent(void **state UNUSED)
{
	AUTO_JSON json_t *known = json_object();

	assert_false(lazy_restarts(known, "1"));
	assert_false(lazy_restarts(known, NULL));
	assert_false(lazy_restarts(known, "1"));
	assert_true(lazy_restarts(known, "2"));
}

static void a_restart_that_must_wait_delays_no_signal_and_is_not_lost(void **state UNUSED)
{
	AUTO_JSON json_t *known =
		told_of(MANIFEST(FILE_OF("a", "1", "signal"), FILE_OF("b", "1", "restart")));
	AUTO_JSON json_t *next =
		MANIFEST(FILE_OF("a", "2", "signal"), FILE_OF("b", "2", "restart"));
	AUTO_PLAN struct plan now = plan_make(known, next, false), again = { 0 }, later = { 0 };

	plan_commit(known, next, false);
	again = plan_make(known, next, false);
	later = plan_make(known, next, true);
	assert_false(now.restart);
	assert_int_equal(now.signals, SIGNAL_BIT(SIGHUP));
	assert_null(again.causes);
	assert_true(later.restart);
}

static void wait_ends_with_quiet_or_its_maximum_and_splay_follows(void **state UNUSED)
{
	struct plan plan = { .wait_min_ms = 1000, .wait_max_ms = 5000, .splay_ms = 400 };
	struct plan_times times = { 100, 600, NEVER, 5000, 0.5 };

	assert_int_equal(plan_act_at(&plan, &times), 1800);
	times.last_change = 4900;
	assert_int_equal(plan_act_at(&plan, &times), 5300);
	assert_int_equal(plan_kill_at(&times, 5300), 10300);
}

static void a_restart_leaves_the_old_lease_a_fifth_of_its_ttl(void **state UNUSED)
{
	for (msec_t ttl = 6 * SECOND; ttl < 10 * DAY; ttl = ttl * 3 / 2) {
		msec_t notice = msec_min(msec_max(ttl / 3, 7 * SECOND), ttl / 2);
		struct plan plan = { .restart = true, .splay_ms = 30 * DAY };
		struct plan_times times = { 1000, 1000, 1000 + notice, 5000, 1 };
		msec_t stop_at = msec_max(plan_act_at(&plan, &times), times.first_change);

		assert_true(times.lease_end - stop_at >= ttl / 5);
		assert_true(times.lease_end - plan_kill_at(&times, stop_at) >= 2 * SECOND);
		if (notice >= 7 * SECOND)
			assert_int_equal(plan_kill_at(&times, stop_at), stop_at + 5000);
	}
}

static void three_seconds_of_notice_go_to_stopping_and_none_to_splay(void **state UNUSED)
{
	struct plan plan = { .restart = true, .splay_ms = 5000 };
	struct plan_times times = { 1000, 1000, 4000, 5000, 1 };

	assert_true(plan_act_at(&plan, &times) <= 1000);
	assert_int_equal(plan_kill_at(&times, 1000), 2000);
}

static void a_lease_that_has_ended_means_no_splay_but_a_clean_stop(void **state UNUSED)
{
	struct plan plan = { .restart = true, .splay_ms = 5000 };
	struct plan_times times = { 1000, 1000, 500, 5000, 1 };

	assert_true(plan_act_at(&plan, &times) <= 1000);
	assert_int_equal(plan_kill_at(&times, 1000), 6000);
}

static void a_missed_change_is_owed_to_an_older_process_and_a_script_to_any(void **state UNUSED)
{
	AUTO_JSON json_t *now = MANIFEST(FILE_OF("a", "1", "signal"), FILE_OF("b", "1", "script"),
					 FILE_OF("c", "1", "restart"), FILE_OF("d", "1", "noop"));
	AUTO_JSON json_t *known = told_of(json_deep_copy(now));
	struct plan plan;

	assert_false(plan_make_up(known, now, "a", false));
	assert_false(plan_make_up(known, now, "c", false));
	assert_false(plan_make_up(known, now, "d", true));
	assert_false(plan_make_up(known, now, "removed", true));
	assert_true(plan_make_up(known, now, "b", false));
	assert_true(plan_make_up(known, now, "a", true));
	plan = plan_make(known, now, true);
	assert_int_equal(plan.signals, SIGNAL_BIT(SIGHUP));
	assert_int_equal(json_array_size(plan.scripts), 1);
	plan_free(&plan);
	assert_true(plan_make_up(known, now, "c", true));
	plan = plan_make(known, now, true);
	assert_true(plan.restart);
	plan_free(&plan);
}

static void the_loss_of_a_blocks_last_file_is_made_up_once(void **state UNUSED)
{
	AUTO_JSON json_t *empty = MANIFEST(FILE_OF("a", "1", "script"));
	AUTO_JSON json_t *now =
		json_pack("{s[] sO}", "files", "empty", json_object_get(empty, "files"));
	AUTO_JSON json_t *known = json_object();
	AUTO_PLAN struct plan plan = { 0 };

	assert_true(plan_make_up(known, now, "a", false));
	plan = plan_make(known, now, true);
	assert_true(plan.removes);
	assert_true(plan_has_script(plan.scripts, plan_script_of(now, "a")));
	plan_commit(known, now, true);
	assert_int_equal(json_object_size(known), 0);
}

static void manifests_differ_by_their_versions(void **state UNUSED)
{
	AUTO_JSON json_t *first = MANIFEST(FILE_OF("a", "1", "restart"), FILE_OF("b", "1", "noop"));
	AUTO_JSON json_t *second =
		MANIFEST(FILE_OF("a", "1", "restart"), FILE_OF("b", "2", "noop"));
	AUTO_JSON json_t *fewer = MANIFEST(FILE_OF("b", "1", "noop"));

	assert_false(plan_differs(first, first, false));
	assert_true(plan_differs(first, second, false));
	assert_false(plan_differs(first, second, true));
	assert_true(plan_differs(first, fewer, true));
	assert_true(plan_differs(fewer, first, true));
}

static void a_wait_for_others_leaves_time_to_stop_but_keeps_most_of_the_notice(void **state UNUSED)
{
	assert_int_equal(plan_go_by(NEVER, 0, 5000), NEVER);
	assert_int_equal(plan_go_by(100000, 60000, 5000), 93000);
	assert_int_equal(plan_go_by(100000, 8000, 5000), 96000);
	assert_int_equal(plan_go_by(100000, -8000, 5000), 98000);
}

static void retries_back_off_from_one_second_to_thirty(void **state UNUSED)
{
	assert_int_equal(plan_backoff(0), SECOND);
	assert_int_equal(plan_backoff(4 * SECOND), 8 * SECOND);
	assert_int_equal(plan_backoff(16 * SECOND), 30 * SECOND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_restart_beats_everything),
		cmocka_unit_test(each_signal_and_script_is_planned_once),
		cmocka_unit_test(a_removed_file_is_a_change),
		cmocka_unit_test(only_a_lazy_blocks_first_value_is_silent),
		cmocka_unit_test(a_restart_that_must_wait_delays_no_signal_and_is_not_lost),
		cmocka_unit_test(wait_ends_with_quiet_or_its_maximum_and_splay_follows),
		cmocka_unit_test(a_restart_leaves_the_old_lease_a_fifth_of_its_ttl),
		cmocka_unit_test(three_seconds_of_notice_go_to_stopping_and_none_to_splay),
		cmocka_unit_test(a_lease_that_has_ended_means_no_splay_but_a_clean_stop),
		cmocka_unit_test(a_missed_change_is_owed_to_an_older_process_and_a_script_to_any),
		cmocka_unit_test(the_loss_of_a_blocks_last_file_is_made_up_once),
		cmocka_unit_test(manifests_differ_by_their_versions),
		cmocka_unit_test(
			a_wait_for_others_leaves_time_to_stop_but_keeps_most_of_the_notice),
		cmocka_unit_test(retries_back_off_from_one_second_to_thirty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
