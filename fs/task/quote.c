/* `.leasefs/env`: variables that a shell, in any locale, and systemd read as the same bytes. */
#include "backend/base/text.h"
#include "fs/task/task.h"

#include <string.h>

/* U+FDD0 to U+FDEF, and the last two of each plane, given a whole character of `len` bytes. */
static bool is_noncharacter(const unsigned char *at, size_t len)
{
	if (len == 3 && at[0] == 0xef && at[1] == 0xb7)
		return at[2] >= 0x90 && at[2] <= 0xaf;
	return len >= 3 && (at[len - 3] & 0x0f) == 0x0f && at[len - 2] == 0xbf &&
	       at[len - 1] >= 0xbe;
}

/* systemd refuses any other value, and logs it. */
static bool suits_systemd(const char *value)
{
	for (size_t left = strlen(value), len; left; value += len, left -= len) {
		len = text_utf8_len(value, left);
		if (!len || is_noncharacter((const unsigned char *)value, len))
			return false;
	}
	return true;
}

/*
 * Double quotes with these four escapes mean the same to both. In GBK, Big5 and Shift JIS a
 * backslash can be the second byte of a character, and a quote cannot.
 */
static void write_quoted(const char *name, int name_len, const char *value, struct buf *out)
{
	buf_printf(out, "%.*s=\"", name_len, name);
	for (const char *byte = value; *byte; byte++) {
		if (strchr("\"\\$`", *byte))
			buf_add_str(out, byte > value && byte[-1] & 0x80 ? "\"\"\\" : "\\");
		buf_add_char(out, *byte);
	}
	buf_add_str(out, "\"\n");
}

/* systemd passes over a line without `=` in silence. */
static void write_for_shells(const char *name, int name_len, const char *value, struct buf *out)
{
	buf_printf(out, "# %.*s is not text that systemd takes\n", name_len, name);
	buf_printf(out, "eval \"$(printf '%.*s\\075\\047", name_len, name);
	for (const char *byte = value; *byte; byte++)
		if (*byte == '\'')
			buf_add_str(out, "\\047\\134\\047\\047");
		else
			buf_printf(out, "\\%03o", (unsigned char)*byte);
	buf_add_str(out, "\\047')\"\n");
}

void task_write_env_file(const struct buf *variables, struct buf *out)
{
	for (const char *at = NULL; (at = output_next_variable(variables, at));) {
		int name_len = (int)strcspn(at, "=");

		if (!at[name_len] || (int)strcspn(at, "./-") < name_len)
			buf_printf(out, "# %.*s is not a name that a shell can set\n", name_len,
				   at);
		else if (suits_systemd(at + name_len + 1))
			write_quoted(at, name_len, at + name_len + 1, out);
		else
			write_for_shells(at, name_len, at + name_len + 1, out);
	}
}
