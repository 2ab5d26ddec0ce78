#include "fs/template/str.h"

#include "backend/base/text.h"
#include "fs/template/unicode.h"

#include <string.h>

struct str str_of(const char *text)
{
	return (struct str){ text, strlen(text) };
}

struct str str_of_buf(const struct buf *buf)
{
	return (struct str){ buf_str(buf), buf->len };
}

struct str str_slice(struct str str, size_t start, size_t end)
{
	if (start > end || end > str.len)
		abort();
	return (struct str){ str.data + start, end - start };
}

struct str str_from(struct str str, size_t start)
{
	return str_slice(str, start, str.len);
}

void str_append(struct buf *out, struct str str)
{
	buf_add(out, str.data, str.len);
}

void str_repeat(struct buf *out, char byte, size_t count)
{
	memset(buf_reserve(out, count), byte, count);
	buf_commit(out, count);
}

int str_compare(struct str a, struct str b)
{
	int order = memcmp(a.data, b.data, a.len < b.len ? a.len : b.len);

	return order ? order : (a.len > b.len) - (a.len < b.len);
}

bool str_is(struct str str, const char *text)
{
	return str_compare(str, str_of(text)) == 0;
}

bool str_starts(struct str str, struct str prefix)
{
	return str.len >= prefix.len && memcmp(str.data, prefix.data, prefix.len) == 0;
}

bool str_ends(struct str str, struct str suffix)
{
	return str.len >= suffix.len && str_starts(str_from(str, str.len - suffix.len), suffix);
}

/* Under AddressSanitizer memmem() checks all that it is given, so it is given a growing window. */
static const char *find(struct str str, struct str wanted)
{
	for (size_t window = 64 + wanted.len;; window *= 2) {
		size_t len = window < str.len ? window : str.len;
		const char *found = memmem(str.data, len, wanted.data, wanted.len);

		if (found || len == str.len)
			return found;
	}
}

bool str_cut(struct str str, struct str separator, struct str *before, struct str *after)
{
	const char *found = find(str, separator);
	size_t at = found ? (size_t)(found - str.data) : str.len;

	*before = str_slice(str, 0, at);
	*after = str_from(str, found ? at + separator.len : at);
	return found;
}

struct str str_trim_space(struct str str)
{
	size_t start = 0, end = str.len;

	for (size_t at = 0; at < end && rune_is_space(rune_next(str, &at));)
		start = at;
	for (size_t at = end; at > start && rune_is_space(rune_previous(str, &at));)
		end = at;
	return str_slice(str, start, end);
}

uint32_t rune_next(struct str str, size_t *at)
{
	const unsigned char *bytes = (const unsigned char *)str.data + *at;
	size_t len = text_utf8_len(str.data + *at, str.len - *at);
	uint32_t rune;

	*at += len ? len : 1;
	if (len <= 1)
		return len ? bytes[0] : RUNE_ERROR;
	rune = bytes[0] & (0x7fU >> len);
	for (size_t i = 1; i < len; i++)
		rune = rune << 6 | (bytes[i] & 0x3fU);
	return rune;
}

uint32_t rune_previous(struct str str, size_t *at)
{
	for (size_t len = 1; len <= 4 && len <= *at; len++) {
		if (text_utf8_len(str.data + *at - len, len) == len) {
			size_t start = *at -= len;

			return rune_next(str, &start);
		}
	}
	(*at)--;
	return RUNE_ERROR;
}

size_t rune_count(struct str str)
{
	size_t count = 0;

	for (size_t at = 0; at < str.len; count++)
		rune_next(str, &at);
	return count;
}

bool rune_valid(uint64_t rune)
{
	return rune <= RUNE_MAX && (rune < 0xd800 || rune > 0xdfff);
}

void rune_append(struct buf *out, uint64_t rune)
{
	unsigned more;

	if (!rune_valid(rune))
		rune = RUNE_ERROR;
	more = rune >= 0x10000 ? 3 : rune >= 0x800 ? 2 : rune >= 0x80;
	buf_add_char(out, (char)((more ? 0xff80U >> more : 0) | rune >> 6 * more));
	while (more--)
		buf_add_char(out, (char)(0x80 | (rune >> 6 * more & 0x3f)));
}

bool str_valid_utf8(struct str str)
{
	return text_is_utf8(str.data, str.len);
}

unsigned str_digit_value(char byte)
{
	unsigned letter = ((unsigned char)byte | 0x20U) - 'a';

	if (byte >= '0' && byte <= '9')
		return (unsigned)(byte - '0');
	return letter < 26 ? 10 + letter : 36;
}

bool str_read_digits(struct str str, size_t *at, size_t count, unsigned base, uint32_t *number)
{
	for (*number = 0; count > 0; count--, (*at)++) {
		if (*at >= str.len || str_digit_value(str.data[*at]) >= base)
			return false;
		*number = *number * base + str_digit_value(str.data[*at]);
	}
	return true;
}

bool str_read_utf16(struct str str, size_t *at, uint32_t *rune)
{
	size_t end;
	uint32_t low;

	if (!str_read_digits(str, at, 4, 16, rune))
		return false;
	if (rune_valid(*rune))
		return true;
	end = *at + 2;
	if (*rune >= 0xdc00 || !str_starts(str_from(str, *at), str_of("\\u")) ||
	    !str_read_digits(str, &end, 4, 16, &low) || low < 0xdc00 || low > 0xdfff)
		return false;
	*rune = 0x10000 + ((*rune - 0xd800) << 10) + (low - 0xdc00);
	*at = end;
	return true;
}

bool str_has_byte(const char *set, char byte)
{
	return byte && strchr(set, byte);
}
