#include "backend/base/json.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static json_t *parse(const char *text)
{
	struct err err;

	return json_parse(text, strlen(text), &err);
}

static void assert_written(const json_t *value, const char *expected)
{
	AUTO_BUF struct buf out = { 0 };

	json_write(&out, value);
	assert_string_equal(buf_str(&out), expected);
}

static void assert_rewritten(const char *text, const char *expected)
{
	AUTO_JSON json_t *value = parse(text);

	assert_non_null(value);
	assert_written(value, expected);
}

static void numbers_keep_their_digits(void **state UNUSED)
{
	static const char *const numbers[] = {
		"0",
		"-0",
		"-1",
		"1.10",
		"0.0",
		"1e3",
		"1E+400",
		"-2.5e-400",
		"9007199254740993",
		"9223372036854775807",
		"9223372036854775808",
		"-9223372036854775808",
		"-9223372036854775809",
		"123456789012345678901234567890",
	};

	for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
		AUTO_FREE char *nested =
			xasprintf("{\"a\":[%s,{\"b\":%s}]}", numbers[i], numbers[i]);

		assert_rewritten(numbers[i], numbers[i]);
		assert_rewritten(nested, nested);
	}
}

static void a_number_and_a_string_are_never_taken_for_each_other(void **state UNUSED)
{
	AUTO_JSON json_t *object = parse("{\"n\":1.10,\"s\":\"1.10\",\"i\":1798179048754332591}");
	AUTO_JSON json_t *forged = json_text("\377\37612");

	assert_string_equal(json_digits(json_object_get(object, "n")), "1.10");
	assert_null(json_get_str(object, "n"));
	assert_null(json_digits(json_object_get(object, "s")));
	assert_string_equal(json_get_str(object, "s"), "1.10");
	assert_int_equal(json_get_int(object, "s", -1), -1);
	assert_int_equal(json_get_int(object, "i", -1), 1798179048754332591);
	assert_null(json_digits(forged));
}

static void awkward_keys_and_strings_survive(void **state UNUSED)
{
	static const char *const texts[] = {
		"{\"a\\u0000b\":\"c\\u0000d\"}",
		"{\"\":1,\"\\u0000\":2,\"\\u0000\\u0000\":3,\"\\u0001\":4,\"\\u00010\":5}",
		"{\"\\\\u0000\":1.5}",
		"{\"\\u0001n\":\"1.5\"}",
		"[1.5,{\"\\u0001n\":\"7\"},\"\\u0001n\"]",
		"{\"../x\":\"1.5 \\\" 2.5\",\"k\\\":\":0.50}",
	};

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		assert_rewritten(texts[i], texts[i]);
}

static void equal_values_give_equal_bytes(void **state UNUSED)
{
	assert_rewritten(" { \"b\\u0000\" \n: [ true , null ] , \"b\" : 1, \"a\":\"\\u00e9\\/\" } ",
			 "{\"a\":\"é/\",\"b\":1,\"b\\u0000\":[true,null]}");
	assert_written(NULL, "null");
}

static void malformed_text_is_refused(void **state UNUSED)
{
	static const char *const texts[] = {
		"",        "01.5",          "1.",          ".5",
		"1e",      "--1.5",         "1.5.5",       "+1.5",
		"{1.5:2}", "[1.5",          "[1.5,]",      "1.5 2.5",
		"\"\\",    "\"\377\3761\"", "\"\\ud800\"", "{\"a\\u0000\":}",
		"<html>",
	};

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		assert_null(parse(texts[i]));
}

static void an_error_gives_the_line_and_none_of_the_text(void **state UNUSED)
{
	static const char text[] = "{\"a\": 1.5,\n\"password\": hunter2}";
	struct err err;

	assert_null(json_parse(text, strlen(text), &err));
	assert_non_null(strstr(err.text, "line 2"));
	assert_null(strstr(err.text, "hunter"));
}

static void endless_nesting_is_refused(void **state UNUSED)
{
	AUTO_FREE char *text = xcalloc(1000001, 1);

	assert_null(parse(memset(text, '[', 1000000)));
}

static void any_bytes_pass_through_base64(void **state UNUSED)
{
	AUTO_JSON json_t *value = json_bytes("\x00\xff\n\r\x00", 5);
	AUTO_JSON json_t *other = json_string("AP8*");
	AUTO_BUF struct buf bytes = { 0 };

	assert_written(value, "\"AP8KDQA=\"");
	assert_true(json_to_bytes(value, &bytes));
	assert_false(json_to_bytes(other, &bytes));
	assert_false(json_to_bytes(NULL, &bytes));
	assert_int_equal(bytes.len, 5);
	assert_memory_equal(bytes.data, "\x00\xff\n\r\x00", 6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_keep_their_digits),
		cmocka_unit_test(a_number_and_a_string_are_never_taken_for_each_other),
		cmocka_unit_test(awkward_keys_and_strings_survive),
		cmocka_unit_test(equal_values_give_equal_bytes),
		cmocka_unit_test(malformed_text_is_refused),
		cmocka_unit_test(an_error_gives_the_line_and_none_of_the_text),
		cmocka_unit_test(endless_nesting_is_refused),
		cmocka_unit_test(any_bytes_pass_through_base64),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
