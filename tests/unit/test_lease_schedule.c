#include "backend/base/queue.h"
#include "backend/lease/schedule.h"
#include "tests/unit/lease_story.h"

static const struct margin usual = { .kill_timeout_ms = 5 * SECOND };

static struct reply lease_of(msec_t ttl_ms, bool renewable)
{
	return (struct reply){ .lease_id = "id", .ttl_ms = ttl_ms, .renewable = renewable };
}

static struct term granted(msec_t ttl_ms, bool renewable, unsigned jitter)
{
	struct reply reply = lease_of(ttl_ms, renewable);

	return term_begin(&reply, 0, 0, jitter);
}

static void renewal_comes_between_two_fifths_and_half_of_the_grant(void **state UNUSED)
{
	struct term late = granted(HOUR, true, 0), early = granted(HOUR, true, JITTER_MAX);
	struct term fixed = granted(HOUR, false, 0);

	assert_int_equal(term_renew_at(&late), 30 * MINUTE);
	assert_int_equal(term_renew_at(&early), 24 * MINUTE);
	assert_int_equal(term_renew_at(&fixed), NEVER);
	assert_int_equal(schedule_replace_at(&late, NULL, usual), NEVER);
}

static void a_cap_or_a_shrunken_ttl_shows_the_final_end(void **state UNUSED)
{
	static const struct {
		msec_t ttl_ms;
		bool capped;
		msec_t limit;
	} cases[] = {
		{ 6000, false, NEVER }, { 5000, false, NEVER }, { 5000, true, 8000 },
		{ 4000, false, 7000 },  { 0, false, 6000 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct term term = granted(6 * SECOND, true, 0);
		struct reply reply = lease_of(cases[i].ttl_ms, true);

		reply.capped = cases[i].capped;
		term_extend(&term, &reply, 3000, 3010, 0);
		assert_int_equal(term_limit(&term), cases[i].limit);
	}
}

static void replacement_comes_ahead_by_the_margin_but_not_before_half_life(void **state UNUSED)
{
	static const struct {
		msec_t ttl_ms, rotate_before_ms, at;
	} cases[] = {
		{ HOUR, 0, 40 * MINUTE },           { 18 * SECOND, 0, 11 * SECOND },
		{ 6 * SECOND, 0, 3 * SECOND },      { HOUR, 10 * MINUTE, 50 * MINUTE },
		{ HOUR, 50 * MINUTE, 30 * MINUTE },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct term term = granted(cases[i].ttl_ms, false, 0);
		struct margin margin = { cases[i].rotate_before_ms, 5 * SECOND };

		assert_int_equal(schedule_replace_at(&term, NULL, margin), cases[i].at);
	}
}

static void the_leases_of_a_token_are_spread_over_its_last_stretch(void **state UNUSED)
{
	struct term token = granted(10 * HOUR, false, 0);
	struct term late = granted(HOUR, true, 0), early = granted(HOUR, true, JITTER_MAX);

	assert_int_equal(schedule_replace_at(&late, &token, usual), 10 * HOUR - 20 * MINUTE);
	assert_int_equal(schedule_replace_at(&early, &token, usual), 10 * HOUR - 40 * MINUTE);
}

static void a_slow_answer_leaves_time_for_a_renewal(void **state UNUSED)
{
	struct reply reply = lease_of(6 * SECOND, true);
	struct term term = term_begin(&reply, 0, 10 * SECOND, 0);

	assert_int_equal(term.end, 12 * SECOND);
	assert_true(term_renew_at(&term) <= 10 * SECOND);
}

static void pauses_double_up_to_the_limit_and_shrink_near_an_end(void **state UNUSED)
{
	const struct backoff backoff = { 250, 15 * SECOND };

	assert_int_equal(schedule_retry_ms(backoff, 1, NEVER, 0), 250);
	assert_int_equal(schedule_retry_ms(backoff, 4, NEVER, 0), 2000);
	assert_int_equal(schedule_retry_ms(backoff, 4, NEVER, JITTER_MAX), 1000);
	assert_int_equal(schedule_retry_ms(backoff, 4000000000U, NEVER, 0), 15 * SECOND);
	assert_int_equal(schedule_retry_ms(backoff, 20, 3 * SECOND, 0), SECOND);
}

static void the_queue_keeps_its_order_through_removals(void **state UNUSED)
{
	static struct queue_entry entries[1000];
	struct queue queue = { 0 };
	struct queue_entry *last = NULL, *first;
	size_t left = 0;

	for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
		entries[i] = (struct queue_entry){ .rank = (msec_t)(i * 7919 % 101), .order = i };
		queue_add(&queue, &entries[i]);
	}
	for (size_t i = 0; i < ARRAY_LEN(entries); i += 4)
		queue_remove(&queue, &entries[i]);
	for (; (first = queue_first(&queue)); last = first, left++) {
		assert_true(!last || queue_before(last, first));
		queue_remove(&queue, first);
	}
	assert_int_equal(left, 750);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(renewal_comes_between_two_fifths_and_half_of_the_grant),
		cmocka_unit_test(a_cap_or_a_shrunken_ttl_shows_the_final_end),
		cmocka_unit_test(replacement_comes_ahead_by_the_margin_but_not_before_half_life),
		cmocka_unit_test(the_leases_of_a_token_are_spread_over_its_last_stretch),
		cmocka_unit_test(a_slow_answer_leaves_time_for_a_renewal),
		cmocka_unit_test(pauses_double_up_to_the_limit_and_shrink_near_an_end),
		cmocka_unit_test(the_queue_keeps_its_order_through_removals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
