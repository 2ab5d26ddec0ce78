/* json_parse() beside plain jansson, and json_write() beside json_parse(). */
#include "backend/base/json.h"

#include <string.h>

static void require(bool holds)
{
	if (!holds)
		abort();
}

/* Equal, but that our numbers are text. */
static bool same_value(json_t *plain, json_t *ours)
{
	const char *key;
	json_t *member;
	size_t index;

	if (json_digits(ours))
		return json_is_number(plain) &&
		       strtod(json_digits(ours), NULL) == json_number_value(plain);
	if (json_is_array(plain)) {
		json_array_foreach(plain, index, member)
			if (!same_value(member, json_array_get(ours, index)))
				return false;
		return json_is_array(ours) && json_array_size(ours) == json_array_size(plain);
	}
	if (!json_is_object(plain))
		return json_equal(plain, ours);
	json_object_foreach(plain, key, member)
		if (!same_value(member, json_object_get(ours, key)))
			return false;
	return json_is_object(ours) && json_object_size(ours) == json_object_size(plain);
}

static bool only_too_awkward(const json_error_t *error)
{
	return json_error_code(error) == json_error_numeric_overflow ||
	       json_error_code(error) == json_error_null_byte_in_key;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	AUTO_BUF struct buf first = { 0 };
	AUTO_BUF struct buf second = { 0 };
	json_error_t error;
	struct err err;
	AUTO_JSON json_t *ours = json_parse(text, size, &err);
	AUTO_JSON json_t *plain = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
	AUTO_JSON json_t *again = NULL;

	/* jansson overlooks a raw NUL behind a number, so it is no judge of text that has one. */
	if (!memchr(text, '\0', size))
		require(plain ? ours && same_value(plain, ours)
			      : !ours || only_too_awkward(&error));
	if (!ours)
		return 0;
	json_write(&first, ours);
	again = json_parse(first.data, first.len, &err);
	json_write(&second, again);
	require(again && buf_equal(&first, &second));
	return 0;
}
