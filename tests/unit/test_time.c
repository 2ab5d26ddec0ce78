#include "backend/base/mem.h"
#include "backend/base/timer.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void durations_are_read_as_go_writes_them(void **state UNUSED)
{
	static const struct {
		const char *text;
		msec_t ms;
	} cases[] = {
		{ "0", 0 },          { "90", 90000 },      { "1.5", 1500 },    { "250ms", 250 },
		{ ".5s", 500 },      { "1h30m", 5400000 }, { "1m1ms", 60001 }, { "0.1h", 360000 },
		{ "2d", 172800000 }, { "2000us", 2 },      { "3000µs", 3 },    { "4000000ns", 4 },
		{ "4.35s", 4350 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		msec_t ms = -1;

		assert_true(clock_parse_duration(cases[i].text, &ms));
		assert_int_equal(ms, cases[i].ms);
	}
}

static void malformed_and_endless_durations_are_refused(void **state UNUSED)
{
	static const char *const texts[] = {
		"",    "s",   ".",  "-1s",  "1 s",   "1s ",    "1h30",
		"1e3", "inf", "5x", "1sec", "1..5s", "36501d", "99999999999999999999999h",
	};
	msec_t ms;

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		assert_false(clock_parse_duration(texts[i], &ms));
}

static void times_are_shown_as_people_read_them(void **state UNUSED)
{
	char text[CLOCK_TEXT_SIZE];

	assert_string_equal(clock_format_duration(-5, text), "0s");
	assert_string_equal(clock_format_duration(250, text), "250ms");
	assert_string_equal(clock_format_duration(MINUTE - 1, text), "59s");
	assert_string_equal(clock_format_duration(HOUR + 5 * MINUTE + SECOND, text), "1h 5m");
	assert_string_equal(clock_format_duration(32 * DAY + MINUTE, text), "32d");
	assert_string_equal(clock_format_wall(951782400999, text), "2000-02-29T00:00:00Z");
	assert_string_equal(clock_format_wall_ms(951782400007, text), "2000-02-29T00:00:00.007Z");
}

static struct timer *fired;

static void note(struct timer *timer)
{
	fired = timer;
}

static void a_timer_fires_once_when_due_and_never_inside_the_call(void **state UNUSED)
{
	struct timer timer = { 0 };

	fired = NULL;
	timer_advance(100);
	timer_set(&timer, 50, note);
	assert_null(fired);
	timer_set(&timer, 101, note);
	assert_false(timer_fire_next());
	timer_advance(101);
	assert_true(timer_fire_next());
	assert_ptr_equal(fired, &timer);
	assert_false(timer_fire_next());

	timer_set(&timer, 200, note);
	timer_set(&timer, NEVER, note);
	assert_false(timer_pending(&timer));
	assert_int_equal(timer_next(), NEVER);
}

struct model {
	struct timer timer;
	bool set;
	msec_t at;
	int step;
};

static struct model *earliest(struct model *models, size_t count)
{
	struct model *best = NULL;

	for (struct model *one = models; one < models + count; one++)
		if (one->set && (!best || one->at < best->at ||
				 (one->at == best->at && one->step < best->step)))
			best = one;
	return best;
}

static void timers_fire_by_time_then_by_arrival(void **state UNUSED)
{
	static struct model models[300];
	unsigned short seed[3] = { 1, 2, 3 };

	timer_advance(1000);
	for (int step = 0; step < 30000; step++) {
		struct model *one = &models[(size_t)nrand48(seed) % ARRAY_LEN(models)];
		long action = nrand48(seed) % 8;

		if (action == 0) {
			timer_cancel(&one->timer);
			one->set = false;
		} else if (action == 1 && (one = earliest(models, ARRAY_LEN(models)))) {
			assert_int_equal(timer_next(), one->at);
			assert_true(timer_fire_next());
			assert_ptr_equal(fired, &one->timer);
			one->set = false;
		} else if (one) {
			*one = (struct model){ one->timer, true, nrand48(seed) % 50, step };
			timer_set(&one->timer, one->at, note);
		}
	}
	for (size_t i = 0; i < ARRAY_LEN(models); i++) {
		assert_int_equal(timer_pending(&models[i].timer), models[i].set);
		timer_cancel(&models[i].timer);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_are_read_as_go_writes_them),
		cmocka_unit_test(malformed_and_endless_durations_are_refused),
		cmocka_unit_test(times_are_shown_as_people_read_them),
		cmocka_unit_test(a_timer_fires_once_when_due_and_never_inside_the_call),
		cmocka_unit_test(timers_fire_by_time_then_by_arrival),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
