#include "backend/base/file.h"
#include "backend/base/index.h"
#include "backend/base/json_fold.h"
#include "backend/base/map.h"
#include "backend/base/signals.h"
#include "backend/base/text.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void a_buffer_holds_any_bytes_and_ends_in_nul(void **state UNUSED)
{
	AUTO_BUF struct buf buf = { 0 };
	AUTO_FREE char *taken = NULL;

	assert_string_equal(buf_str(&buf), "");
	for (size_t i = 0; i < 5000; i++) {
		buf_add_char(&buf, (char)i);
		assert_int_equal(buf.data[buf.len], 0);
	}
	buf_printf(&buf, "%04000d", 7);
	assert_int_equal(buf.len, 9000);
	taken = buf_take(&buf);
	for (size_t i = 0; i < 5000; i++)
		assert_int_equal(taken[i], (char)i);
	assert_string_equal(taken + 8998, "07");
	assert_int_equal(buf.len, 0);
}

static void a_buffer_wipes_what_it_drops(void **state UNUSED)
{
	AUTO_BUF struct buf buf = { 0 };

	buf_add_str(&buf, "onetwothree");
	buf_truncate(&buf, 6);
	assert_memory_equal(buf.data, "onetwo\0\0\0\0\0", 12);
	buf_consume(&buf, 3);
	assert_memory_equal(buf.data, "two\0\0\0", 7);
	buf_consume(&buf, 100);
	assert_memory_equal(buf.data, "\0\0\0", 4);
}

static void buffers_are_compared_past_a_nul(void **state UNUSED)
{
	AUTO_BUF struct buf a = { 0 };
	AUTO_BUF struct buf b = { 0 };

	assert_true(buf_equal(&a, &b));
	buf_add(&a, "x\0a", 3);
	buf_add(&b, "x\0b", 3);
	assert_false(buf_equal(&a, &b));
}

static void a_map_agrees_with_an_array(void **state UNUSED)
{
	static char values[256];
	void *model[256] = { 0 };
	unsigned short seed[3] = { 4, 5, 6 };
	AUTO_FREE void **listed = NULL;
	struct map map = { 0 };
	size_t count = 0;

	for (int step = 0; step < 20000; step++) {
		unsigned char key = (unsigned char)nrand48(seed);
		void *value = nrand48(seed) % 3 ? &values[step % 256] : NULL;

		assert_ptr_equal(map_get(&map, &key, 1), model[key]);
		assert_ptr_equal(value ? map_put(&map, &key, 1, value) : map_remove(&map, &key, 1),
				 model[key]);
		model[key] = value;
	}
	listed = map_values(&map);
	for (size_t key = 0; key < ARRAY_LEN(model); key++)
		if (model[key])
			assert_ptr_equal(listed[count++], model[key]);
	assert_null(listed[count]);
	assert_int_equal(map.count, count);
	map_clear(&map, NULL);
}

static struct index_key own_key(const void *item)
{
	return *(const struct index_key *)item;
}

static void an_index_agrees_with_an_array(void **state UNUSED)
{
	static const char *const names[] = { NULL, "", "a", "ab" };
	/* Two items have each key. */
	static struct index_key items[2][256];
	struct index index = { .key_of = own_key };
	void *model[256] = { 0 };
	size_t count = 0;

	for (int step = 0; step < 20000; step++) {
		size_t at = (size_t)random() % ARRAY_LEN(model);
		struct index_key *item = &items[random() % 2][at];

		*item = (struct index_key){ at / 4, names[at % 4] };
		assert_ptr_equal(index_get(&index, *item), model[at]);
		if (random() % 3 == 0) {
			index_put(&index, item);
			count += !model[at];
			model[at] = item;
		} else {
			index_remove(&index, item);
			count -= model[at] == item;
			model[at] = model[at] == item ? NULL : model[at];
		}
		assert_int_equal(index.count, count);
	}
	index_clear(&index);
	assert_null(index_get(&index, items[0][0]));
}

static void expect_folding(json_t *taken, bool folds)
{
	AUTO_JSON json_t *value = taken, *folded = json_fold(value), *back = json_unfold(folded);
	AUTO_BUF struct buf plain = { 0 }, written = { 0 };

	json_write(&plain, value);
	json_write(&written, folded);
	assert_string_equal(buf_str(&written), buf_str(&plain));
	assert_true(json_equal(back, value));
	assert_int_equal(folded != value, folds);
}

static void json_is_folded_only_if_it_is_small_and_comes_back_the_same(void **state UNUSED)
{
	AUTO_FREE char *large = xasprintf("%2000s", "");

	expect_folding(json_pack("{s:[i, n, b], s:s#}", "a", -1, 1, "b", "\"\0\n", 3), true);
	expect_folding(json_pack("{s:s}", "a", large), false);
	expect_folding(json_pack("{s:i}", large, 1), false);
	expect_folding(json_pack("[o]", json_text("\xff")), false);
	assert_null(json_fold(NULL));
	assert_null(json_unfold(NULL));
}

static void map_keys_differ_by_length_and_past_a_nul(void **state UNUSED)
{
	struct map map = { 0 };

	for (size_t len = 0; len <= 3; len++)
		assert_null(map_put(&map, "a\0b", len, xasprintf("%zu", len)));
	assert_string_equal(map_get_str(&map, ""), "0");
	assert_string_equal(map_get_str(&map, "a"), "1");
	assert_null(map_get(&map, "a\0c", 3));
	map_clear(&map, free);
	assert_null(map_get_str(&map, "a"));
}

static void only_shortest_form_unicode_is_utf8(void **state UNUSED)
{
	static const char *const valid[] = { "a", "\xc2\x80", "\xe0\xa0\x80", "\xed\x9f\xbf",
					     "\xf4\x8f\xbf\xbf" };
	static const char *const invalid[] = {
		"",          "\x80",         "\xc0\x80",         "\xe0\x9f\xbf", "\xe2\x82",
		"\xe2(\xa1", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff"
	};

	for (size_t i = 0; i < ARRAY_LEN(valid); i++)
		assert_int_equal(text_utf8_len(valid[i], strlen(valid[i])), strlen(valid[i]));
	for (size_t i = 0; i < ARRAY_LEN(invalid); i++)
		assert_int_equal(text_utf8_len(invalid[i], strlen(invalid[i])), 0);
}

static void a_name_cannot_steer_a_terminal_or_leave_a_json_string(void **state UNUSED)
{
	AUTO_BUF struct buf shown = { 0 };
	AUTO_BUF struct buf quoted = { 0 };

	text_add_printable(&shown, "é\n\x1b[2J\x7f\xc2\x9b\xff");
	assert_string_equal(buf_str(&shown), "é\\x0a\\x1b[2J\\x7f\\xc2\\x9b\\xff");
	text_add_json_string(&quoted, "\"\\\n\0\xffé", 7);
	assert_string_equal(buf_str(&quoted), "\"\\\"\\\\\\n\\u0000\\ufffdé\"");
}

static void signals_go_by_any_usual_name(void **state UNUSED)
{
	static const char *const hup[] = { "SIGHUP", "HUP", "sighup", "1" };
	static const char *const none[] = { "", "SIG", "0", "-1", "1x", "65", "HUPP" };

	for (size_t i = 0; i < ARRAY_LEN(hup); i++)
		assert_int_equal(signal_parse(hup[i]), SIGHUP);
	for (size_t i = 0; i < ARRAY_LEN(none); i++)
		assert_int_equal(signal_parse(none[i]), 0);
}

static void an_endless_file_is_refused_at_the_limit(void **state UNUSED)
{
	AUTO_BUF struct buf bytes = { 0 };
	struct err err;

	assert_int_equal(file_read("/dev/zero", 5000, &bytes, &err), -1);
	err_wrap(&err, "task %s", "web");
	assert_int_equal(err.code, EFBIG);
	assert_string_equal(err.text, "task web: /dev/zero: larger than the limit of 5000 bytes");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_buffer_holds_any_bytes_and_ends_in_nul),
		cmocka_unit_test(a_buffer_wipes_what_it_drops),
		cmocka_unit_test(buffers_are_compared_past_a_nul),
		cmocka_unit_test(a_map_agrees_with_an_array),
		cmocka_unit_test(an_index_agrees_with_an_array),
		cmocka_unit_test(json_is_folded_only_if_it_is_small_and_comes_back_the_same),
		cmocka_unit_test(map_keys_differ_by_length_and_past_a_nul),
		cmocka_unit_test(only_shortest_form_unicode_is_utf8),
		cmocka_unit_test(a_name_cannot_steer_a_terminal_or_leave_a_json_string),
		cmocka_unit_test(signals_go_by_any_usual_name),
		cmocka_unit_test(an_endless_file_is_refused_at_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
