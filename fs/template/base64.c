#include "fs/template/base64.h"

#include <sodium.h>

void base64_append(struct buf *out, struct str bytes, bool url_safe)
{
	int variant = url_safe ? sodium_base64_VARIANT_URLSAFE : sodium_base64_VARIANT_ORIGINAL;
	size_t size = sodium_base64_encoded_len(bytes.len, variant);

	sodium_bin2base64(buf_reserve(out, size), size, (const unsigned char *)bytes.data,
			  bytes.len, variant);
	buf_commit(out, size - 1);
}

static size_t skip_breaks(struct str text, size_t at)
{
	while (at < text.len && str_has_byte("\r\n", text.data[at]))
		at++;
	return at;
}

/* `at` is at the first byte that is no digit, which has `digits` of its group before it. */
static bool check_padding(struct str text, size_t at, unsigned digits)
{
	if (digits == 1)
		return false;
	for (; digits % 4; digits++) {
		if (at == text.len || text.data[at] != '=')
			return false;
		at = skip_breaks(text, at + 1);
	}
	return at == text.len;
}

/* Not libsodium's decoder: it refuses stray bits in the last digit, which Go ignores. */
bool base64_decode(struct buf *out, struct str text, bool url_safe)
{
	const char *last_two = url_safe ? "-_" : "+/";
	unsigned bits = 0, digits = 0;
	size_t at;

	for (at = skip_breaks(text, 0); at < text.len; at = skip_breaks(text, at + 1)) {
		char byte = text.data[at];
		unsigned value = str_digit_value(byte);

		if (value < 36)
			value = value < 10 ? value + 52 : byte >= 'a' ? value + 16 : value - 10;
		else if (str_has_byte(last_two, byte))
			value = byte == last_two[0] ? 62 : 63;
		else
			break;
		bits = (bits & 0x3f) << 6 | value;
		if (digits > 0)
			buf_add_char(out, (char)(bits >> (6 - 2 * digits)));
		digits = (digits + 1) % 4;
	}
	return check_padding(text, at, digits);
}
