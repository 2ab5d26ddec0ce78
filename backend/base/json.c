#include "backend/base/json.h"

#include "backend/base/text.h"

#include <ctype.h>
#include <string.h>

/* Never valid in UTF-8. */
#define NUMBER_MARK "\xff\xfe"
/*
 * For jansson's parser, an awkward number is disguised as {"\1n":"digits"}, and within keys NUL
 * becomes \1 '0' and \1 becomes \1 '1'.
 */
#define NUMBER_KEY "\1n"

static size_t skip_digits(const char *text, size_t len, size_t at)
{
	while (at < len && isdigit((unsigned char)text[at]))
		at++;
	return at;
}

/* Where the number at `start` ends, or `start` if it is not one. */
static size_t number_end(const char *text, size_t len, size_t start, bool *awkward)
{
	size_t first = start + (text[start] == '-'), end = skip_digits(text, len, first);
	size_t whole_end = end, whole = end - first;

	if (whole == 0 || (text[first] == '0' && whole > 1))
		return start;
	if (end < len && text[end] == '.' && skip_digits(text, len, end + 1) > end + 1)
		end = skip_digits(text, len, end + 1);
	if (end + 1 < len && (text[end] == 'e' || text[end] == 'E')) {
		size_t exponent = end + 1 + (text[end + 1] == '+' || text[end + 1] == '-');

		if (skip_digits(text, len, exponent) > exponent)
			end = skip_digits(text, len, exponent);
	}
	*awkward = end != whole_end || whole > 19 || (first > start && text[first] == '0') ||
		   (whole == 19 && memcmp(text + first, "9223372036854775807", 19) > 0);
	return end;
}

static size_t string_end(const char *text, size_t len, size_t start)
{
	for (size_t at = start + 1; at < len; at++) {
		if (text[at] == '"')
			return at + 1;
		at += text[at] == '\\';
	}
	return len;
}

static bool colon_follows(const char *text, size_t len, size_t at)
{
	while (at < len && isspace((unsigned char)text[at]))
		at++;
	return at < len && text[at] == ':';
}

struct disguise {
	const char *text;
	size_t copied;
	struct buf out;
};

static void substitute(struct disguise *disguise, size_t start, size_t end, const char *with)
{
	buf_add(&disguise->out, disguise->text + disguise->copied, start - disguise->copied);
	buf_add_str(&disguise->out, with);
	disguise->copied = end;
}

static void disguise_key(struct disguise *disguise, size_t start, size_t end)
{
	const char *text = disguise->text;

	for (size_t at = start; at + 6 <= end; at++) {
		if (text[at] != '\\')
			continue;
		if (memcmp(text + at, "\\u0000", 6) == 0)
			substitute(disguise, at, at + 6, "\\u00010");
		else if (memcmp(text + at, "\\u0001", 6) == 0)
			substitute(disguise, at, at + 6, "\\u00011");
		at++;
	}
}

/* Leaves `out` empty if jansson can read the text as it is. */
static void disguise_text(struct disguise *disguise, size_t len)
{
	const char *text = disguise->text;

	for (size_t at = 0, end; at<len; at = end> at ? end : at + 1) {
		bool awkward = false;

		if (text[at] == '"') {
			end = string_end(text, len, at);
			if (colon_follows(text, len, end))
				disguise_key(disguise, at, end);
			continue;
		}
		end = number_end(text, len, at, &awkward);
		if (awkward) {
			substitute(disguise, at, at, "{\"\\u0001n\":\"");
			substitute(disguise, end, end, "\"}");
		}
	}
	if (disguise->out.len)
		substitute(disguise, len, len, "");
}

static json_t *reveal(json_t *value)
{
	const char *key, *digits = json_get_str(value, NUMBER_KEY);
	json_t *revealed, *member;
	size_t index;

	if (digits) {
		AUTO_FREE char *marked = xasprintf(NUMBER_MARK "%s", digits);

		return json_string_nocheck(marked);
	}
	if (json_is_array(value)) {
		revealed = json_array();
		json_array_foreach(value, index, member)
			json_array_append_new(revealed, reveal(member));
		return revealed;
	}
	if (!json_is_object(value))
		return json_incref(value);
	revealed = json_object();
	json_object_foreach(value, key, member) {
		AUTO_BUF struct buf plain = { 0 };

		for (const char *at = key; *at; at++)
			buf_add_char(&plain, (char)(*at == '\1' && at[1] ? *++at - '0' : *at));
		json_object_setn_new_nocheck(revealed, buf_str(&plain), plain.len, reveal(member));
	}
	return revealed;
}

json_t *json_parse(const char *text, size_t len, struct err *err)
{
	struct disguise disguise = { .text = text };
	AUTO_JSON json_t *parsed = NULL;
	json_error_t error;
	bool disguised;

	disguise_text(&disguise, len);
	disguised = disguise.out.len > 0;
	parsed =
		json_loadb(disguised ? disguise.out.data : text, disguised ? disguise.out.len : len,
			   JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
	buf_free(&disguise.out);
	if (parsed)
		return disguised ? reveal(parsed) : json_incref(parsed);
	err_set(err, "invalid JSON on line %d", error.line);
	explicit_bzero(&error, sizeof(error));
	return NULL;
}

const char *json_digits(const json_t *value)
{
	return json_is_string(value) ? str_after(json_string_value(value), NUMBER_MARK) : NULL;
}

struct member {
	const char *key;
	size_t len;
	json_t *value;
};

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	int order = memcmp(a->key, b->key, a->len < b->len ? a->len : b->len);

	return order ? order : (a->len > b->len) - (a->len < b->len);
}

static void write_object(struct buf *out, json_t *object)
{
	AUTO_FREE struct member *members = xcalloc(json_object_size(object), sizeof(*members));
	struct member next;
	size_t count = 0;

	json_object_keylen_foreach(object, next.key, next.len, next.value)
		members[count++] = next;
	qsort(members, count, sizeof(*members), compare_members);
	buf_add_char(out, '{');
	for (size_t i = 0; i < count; i++) {
		if (i)
			buf_add_char(out, ',');
		text_add_json_string(out, members[i].key, members[i].len);
		buf_add_char(out, ':');
		json_write(out, members[i].value);
	}
	buf_add_char(out, '}');
}

void json_write(struct buf *out, const json_t *value)
{
	if (json_is_object(value)) {
		write_object(out, (json_t *)value);
	} else if (json_is_array(value)) {
		buf_add_char(out, '[');
		for (size_t i = 0; i < json_array_size(value); i++) {
			if (i)
				buf_add_char(out, ',');
			json_write(out, json_array_get(value, i));
		}
		buf_add_char(out, ']');
	} else if (json_digits(value)) {
		buf_add_str(out, json_digits(value));
	} else if (json_is_string(value)) {
		text_add_json_string(out, json_string_value(value), json_string_length(value));
	} else if (json_is_integer(value)) {
		buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else if (json_is_real(value)) {
		buf_printf(out, "%.17g", json_real_value(value));
	} else {
		buf_add_str(out, json_is_true(value)    ? "true"
				 : json_is_false(value) ? "false"
							: "null");
	}
}

bool json_same(const json_t *a, const json_t *b)
{
	const json_t *member;
	const char *key;
	size_t at;

	if (a == b || !a || !b || json_typeof(a) != json_typeof(b))
		return a == b;
	if (!json_is_object(a) && !json_is_array(a))
		return json_equal(a, b);
	if (json_object_size(a) != json_object_size(b) || json_array_size(a) != json_array_size(b))
		return false;
	json_array_foreach(a, at, member)
		if (!json_same(member, json_array_get(b, at)))
			return false;
	json_object_keylen_foreach((json_t *)a, key, at, member)
		if (!json_same(member, json_object_getn(b, key, at)))
			return false;
	return true;
}

void json_write_bare(struct buf *out, const json_t *value)
{
	if (json_is_string(value) && !json_digits(value))
		buf_add(out, json_string_value(value), json_string_length(value));
	else
		json_write(out, value);
}

json_t *json_written(json_t *value)
{
	AUTO_BUF struct buf text = { 0 };

	buf_add_str(&text, NUMBER_MARK);
	json_write(&text, value);
	json_decref(value);
	return json_stringn_nocheck(text.data, text.len);
}

const char *json_get_str(const json_t *object, const char *key)
{
	const json_t *member = json_object_get(object, key);

	return json_digits(member) ? NULL : json_string_value(member);
}

int64_t json_get_int(const json_t *object, const char *key, int64_t fallback)
{
	const json_t *member = json_object_get(object, key);

	return json_is_integer(member) ? json_integer_value(member) : fallback;
}

bool json_get_bool(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

json_t *json_text(const char *text)
{
	/* Skipping a byte keeps text from outside from passing for a marked number. */
	return text ? json_string_nocheck(text + (str_after(text, NUMBER_MARK) != NULL))
		    : json_null();
}

void json_cleanup(json_t **value)
{
	json_decref(*value);
}
