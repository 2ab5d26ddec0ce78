#include "mount/convert/hcl.h"

#include "backend/base/text.h"
#include "mount/config/config.h"

#include <ctype.h>
#include <string.h>

enum { INDENT = 2, WIDTH = 96 };

static int margin(const struct hcl *hcl)
{
	return (int)hcl->depth * INDENT;
}

static void begin_line(struct hcl *hcl)
{
	if (hcl->wants_gap && hcl->text.len)
		buf_add_char(&hcl->text, '\n');
	hcl->wants_gap = false;
	buf_printf(&hcl->text, "%*s", margin(hcl), "");
}

/* Returns the length of the text. */
static size_t flush(struct hcl *hcl)
{
	size_t width = 0;

	for (size_t i = 0; i < hcl->run_len; i++)
		if (strlen(hcl->run[i].name) > width)
			width = strlen(hcl->run[i].name);
	for (size_t i = 0; i < hcl->run_len; i++) {
		begin_line(hcl);
		buf_printf(&hcl->text, "%-*s = %s\n", (int)width, hcl->run[i].name,
			   hcl->run[i].value);
		free(hcl->run[i].value);
	}
	free(hcl->run);
	hcl->run = NULL;
	hcl->run_len = 0;
	return hcl->text.len;
}

char *hcl_take(struct hcl *hcl)
{
	flush(hcl);
	hcl->wants_gap = false;
	return buf_take(&hcl->text);
}

void hcl_gap(struct hcl *hcl)
{
	size_t len = flush(hcl);

	hcl->wants_gap = len >= 2 && hcl->text.data[len - 2] != '{';
}

static void add_quoted(struct buf *out, const char *text, size_t len)
{
	static const char bytes[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	AUTO_BUF struct buf escaped = { 0 };

	config_escape(&escaped, text, len);
	buf_add_char(out, '"');
	for (size_t i = 0; i < escaped.len; i++) {
		char byte = escaped.data[i];
		const char *special = memchr(bytes, byte, sizeof(bytes) - 1);

		if (special)
			buf_printf(out, "\\%c", letters[special - bytes]);
		else if (iscntrl((unsigned char)byte))
			buf_printf(out, "\\u%04x", (unsigned)byte);
		else
			buf_add_char(out, byte);
	}
	buf_add_char(out, '"');
}

size_t hcl_open(struct hcl *hcl, const char *type, const char *label)
{
	size_t start;

	flush(hcl);
	begin_line(hcl);
	start = hcl->text.len - (size_t)margin(hcl);
	buf_printf(&hcl->text, "%s ", type);
	if (label) {
		add_quoted(&hcl->text, label, strlen(label));
		buf_add_char(&hcl->text, ' ');
	}
	buf_add_str(&hcl->text, "{\n");
	hcl->depth++;
	return start;
}

void hcl_close(struct hcl *hcl)
{
	flush(hcl);
	hcl->depth--;
	hcl->wants_gap = false;
	begin_line(hcl);
	buf_add_str(&hcl->text, "}\n");
}

void hcl_literal(struct hcl *hcl, const char *name, const char *value)
{
	*PUSH(hcl->run, hcl->run_len) = (struct hcl_attribute){ name, xstrdup(value) };
}

void hcl_string(struct hcl *hcl, const char *name, const char *text)
{
	AUTO_BUF struct buf value = { 0 };

	add_quoted(&value, text, strlen(text));
	hcl_literal(hcl, name, buf_str(&value));
}

void hcl_strings(struct hcl *hcl, const char *name, const json_t *list)
{
	AUTO_BUF struct buf value = { 0 };
	const json_t *word;
	size_t i;

	buf_add_char(&value, '[');
	json_array_foreach(list, i, word) {
		buf_add_str(&value, i ? ", " : "");
		add_quoted(&value, json_string_value(word), json_string_length(word));
	}
	buf_add_char(&value, ']');
	hcl_literal(hcl, name, buf_str(&value));
}

static bool fits_heredoc(const struct buf *text)
{
	for (size_t at = 0; at < text->len; at++)
		if (iscntrl((unsigned char)text->data[at]) && text->data[at] != '\n' &&
		    text->data[at] != '\t')
			return false;
	return text->len && text->data[text->len - 1] == '\n';
}

static bool is_blank(const char *line)
{
	return line[strspn(line, " \t")] == '\n';
}

/* <<- strips the indent that all lines share, so the text must have none of its own. */
static bool touches_margin(const char *text)
{
	for (const char *line = text; *line; line = strchr(line, '\n') + 1)
		if (!strchr(" \t\n", *line))
			return true;
	return false;
}

static const char *pick_marker(const struct buf *text)
{
	static const char *const markers[] = { "EOT", "END_OF_TEMPLATE" };

	for (size_t i = 0; i < ARRAY_LEN(markers); i++)
		if (!strstr(buf_str(text), markers[i]))
			return markers[i];
	return NULL;
}

void hcl_text(struct hcl *hcl, const char *name, const struct buf *text)
{
	const char *marker = fits_heredoc(text) ? pick_marker(text) : NULL, *line = buf_str(text);
	bool indented = marker && touches_margin(line);
	AUTO_BUF struct buf value = { 0 };

	if (!marker) {
		add_quoted(&value, line, text->len);
	} else {
		buf_printf(&value, "<<%s%s\n", indented ? "-" : "", marker);
		for (size_t len; *line; line += len) {
			len = strcspn(line, "\n") + 1;
			if (indented && !is_blank(line))
				buf_printf(&value, "%*s", margin(hcl) + INDENT, "");
			config_escape(&value, line, len);
		}
		buf_printf(&value, "%*s%s", indented ? margin(hcl) : 0, "", marker);
	}
	hcl_literal(hcl, name, buf_str(&value));
}

void hcl_comment(struct hcl *hcl, const char *text)
{
	flush(hcl);
	begin_line(hcl);
	buf_add_str(&hcl->text, *text ? "# " : "#");
	text_add_printable(&hcl->text, text);
	buf_add_char(&hcl->text, '\n');
}

void hcl_paragraph(struct hcl *hcl, const char *text)
{
	size_t room = (size_t)(WIDTH - margin(hcl));

	while (*text) {
		const char *end = strnlen(text, room + 1) > room ? memrchr(text, ' ', room + 1)
								 : strchr(text, '\0');
		size_t len = end ? (size_t)(end - text) : strcspn(text, " ");
		AUTO_FREE char *line = xmemdup(text, len);

		hcl_comment(hcl, line);
		text += len + (text[len] == ' ');
	}
}

void hcl_comment_out(struct hcl *hcl, size_t start)
{
	size_t end = flush(hcl);
	AUTO_FREE char *lines = xmemdup(buf_str(&hcl->text) + start, end - start);

	buf_truncate(&hcl->text, start);
	for (const char *line = lines; *line;) {
		size_t len = strcspn(line, "\n") + 1, blanks = strspn(line, " ");
		size_t kept = blanks >= (size_t)margin(hcl) ? (size_t)margin(hcl) : 0;

		buf_printf(&hcl->text, "%*s#%s", margin(hcl), "", len > 1 ? " " : "");
		buf_add(&hcl->text, line + kept, len - kept);
		line += len;
	}
}
