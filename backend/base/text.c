#include "backend/base/text.h"

#include <string.h>

size_t text_utf8_len(const char *data, size_t len)
{
	static const unsigned least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	unsigned lead = len ? (unsigned char)data[0] : 0xff;
	size_t need = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
	unsigned point = lead & (0x7fU >> need);

	if (lead < 0x80)
		return 1;
	if (lead < 0xc0 || lead > 0xf4 || len < need)
		return 0;
	for (size_t i = 1; i < need; i++) {
		if (((unsigned char)data[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | ((unsigned char)data[i] & 0x3fU);
	}
	if (point < least[need] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		return 0;
	return need;
}

bool text_is_utf8(const char *data, size_t len)
{
	for (size_t at = 0, step; at < len; at += step)
		if (!(step = text_utf8_len(data + at, len - at)))
			return false;
	return true;
}

void text_add_printable(struct buf *out, const char *text)
{
	size_t len = strlen(text);

	for (size_t at = 0, step; at < len; at += step) {
		unsigned char byte = (unsigned char)text[at];
		bool is_c1 = byte == 0xc2 && (unsigned char)text[at + 1] < 0xa0;

		step = text_utf8_len(text + at, len - at);
		if (step && byte >= 0x20 && byte != 0x7f && !is_c1) {
			buf_add(out, text + at, step);
		} else {
			buf_printf(out, "\\x%02x", byte);
			step = 1;
		}
	}
}

bool text_is_printable(const char *text)
{
	AUTO_BUF struct buf printable = { 0 };

	text_add_printable(&printable, text);
	return streq(buf_str(&printable), text);
}

static void add_json_escape(struct buf *out, unsigned char byte)
{
	static const char plain[] = "\"\\\n\r\t", escaped[] = "\"\\nrt";
	const char *known = memchr(plain, byte, sizeof(plain) - 1);

	if (known)
		buf_printf(out, "\\%c", escaped[known - plain]);
	else
		buf_printf(out, "\\u%04x", byte < 0x80 ? byte : 0xfffdU);
}

void text_add_json_string(struct buf *out, const char *data, size_t len)
{
	size_t copied = 0;

	buf_add_char(out, '"');
	for (size_t at = 0; at < len;) {
		unsigned char byte = (unsigned char)data[at];
		size_t step = text_utf8_len(data + at, len - at);

		if (step && byte >= 0x20 && byte != '"' && byte != '\\') {
			at += step;
			continue;
		}
		buf_add(out, data + copied, at - copied);
		add_json_escape(out, byte);
		copied = ++at;
	}
	buf_add(out, data + copied, len - copied);
	buf_add_char(out, '"');
}

bool text_has_word(const char *list, const char *word)
{
	AUTO_FREE char *spaced = xasprintf(" %s ", word);

	return strstr(list, spaced);
}

const char *text_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
