#include "mount/config/encoding.h"

#include "mount/config/config.h"

#include <iconv.h>
#include <string.h>

/* The C library loads this conversion from a file, and keeps it while one descriptor is open. */
void config_preload(void)
{
	static iconv_t kept;

	if (!kept)
		kept = iconv_open("UTF-8", "UTF-16");
}

static bool decode_utf16(const char *text, size_t len, struct buf *out)
{
	iconv_t decoder = iconv_open("UTF-8", "UTF-16");
	size_t size = 2 * len, room = size;
	char *from = (char *)text, *to = buf_reserve(out, size);
	bool whole;

	if ((intptr_t)decoder == -1)
		return false;
	whole = iconv(decoder, &from, &len, &to, &room) != (size_t)-1;
	iconv_close(decoder);
	buf_commit(out, size - room);
	return whole;
}

bool encoding_normalise(const char *text, size_t len, struct buf *out)
{
	AUTO_BUF struct buf decoded = { 0 };
	size_t kept = 0;
	bool has_lf;
	char *to;

	if (len >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0)) {
		if (!decode_utf16(text, len, &decoded))
			return false;
		text = buf_str(&decoded);
		len = decoded.len;
	} else if (len >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
		text += 3;
		len -= 3;
	}
	has_lf = memchr(text, '\n', len);
	to = buf_reserve(out, len);
	for (size_t at = 0; at < len; at++) {
		if (text[at] == '\r' && !has_lf)
			to[kept++] = '\n';
		else if (text[at] != '\r' || (at + 1 < len && text[at + 1] != '\n'))
			to[kept++] = text[at];
	}
	buf_commit(out, kept);
	return true;
}
