#include "mount/cli/store_text.h"

#include "backend/base/log.h"
#include "fs/template/env_file.h"

#include <string.h>

#define NEEDS_NO_QUOTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./:@%+,=-"

struct reading {
	const char *file;
	size_t line;
	json_t *fields;
};

static void add_variable(void *context, const char *variable, bool looks_expanded)
{
	const struct reading *reading = context;
	size_t len = strcspn(variable, "=");
	json_t *value = json_string(variable + len + 1);
	const json_t *earlier = json_object_getn(reading->fields, variable, len);

	if (looks_expanded)
		log_warn("%s: line %zu: nothing is expanded, so a $ or ` stays as it is",
			 reading->file, reading->line);
	if (earlier && !json_equal(earlier, value))
		log_warn("%s: line %zu: it replaces an earlier value of %.*s", reading->file,
			 reading->line, (int)len, variable);
	json_object_setn_new(reading->fields, variable, len, value);
}

static int read_env(const struct buf *text, const char *file, json_t *fields, struct err *err)
{
	struct reading reading = { .file = file, .fields = fields };

	if (env_file_read_dotenv(text, add_variable, &reading, &reading.line, err) < 0)
		return err_wrap(err, "line %zu", reading.line);
	return 0;
}

static int read_json(const char *text, size_t len, json_t *fields, struct err *err)
{
	AUTO_JSON json_t *object = json_parse(text, len, err);
	const char *name;
	size_t name_len;
	json_t *value;

	if (!object)
		return -1;
	json_object_keylen_foreach(object, name, name_len, value) {
		AUTO_BUF struct buf bytes = { 0 };

		if (json_is_object(value) || json_is_array(value) || json_is_null(value))
			return err_set(err, "field \"%s\" is not a string, a number or a boolean",
				       name);
		json_write_bare(&bytes, value);
		json_object_setn_new(fields, name, name_len,
				     json_stringn(buf_str(&bytes), bytes.len));
	}
	return 0;
}

int store_text_read(const struct buf *text, const char *file, json_t *fields, struct err *err)
{
	size_t mark = str_after(buf_str(text), "\xef\xbb\xbf") ? 3 : 0;
	const char *start = buf_str(text) + mark;

	if ((start[strspn(start, " \t\r\n")] == '{'
		     ? read_json(start, text->len - mark, fields, err)
		     : read_env(text, file, fields, err)) < 0)
		return err_wrap(err, "%s", file);
	return json_object_size(fields) ? 0 : err_set(err, "%s: it holds no field", file);
}

static bool is_control(char byte)
{
	return (unsigned char)byte < ' ' && byte != '\t' && byte != '\n';
}

/* A shell reads the same bytes, but for a control character, and never runs any of them. */
static void write_value(const char *value, size_t len, struct buf *out)
{
	bool needs_escapes = false;

	for (size_t i = 0; i < len; i++)
		needs_escapes |= value[i] == '\'' || is_control(value[i]);
	if (!needs_escapes) {
		buf_printf(out, value[strspn(value, NEEDS_NO_QUOTES)] ? "'%s'" : "%s", value);
		return;
	}
	buf_add_char(out, '"');
	for (size_t i = 0; i < len; i++)
		if (is_control(value[i]))
			buf_printf(out, "\\u%04x", (unsigned)value[i]);
		else
			buf_printf(out, "%s%c", strchr("\"\\$`", value[i]) ? "\\" : "", value[i]);
	buf_add_char(out, '"');
}

/* The reader is the judge of what an env file can hold. */
static int write_field(const char *name, const json_t *value, struct buf *out, struct err *err)
{
	AUTO_JSON json_t *fields = json_object();
	AUTO_BUF struct buf text = { 0 };
	struct reading reading = { .file = name, .fields = fields };

	buf_printf(&text, "%s=", name);
	write_value(json_string_value(value), json_string_length(value), &text);
	if (env_file_read_dotenv(&text, add_variable, &reading, &reading.line, err) < 0)
		return -1;
	if (!json_equal(json_object_get(fields, name), value))
		return err_set(err, "its name would be read as another");
	buf_printf(out, "%s\n", text.data);
	return 0;
}

int store_text_write(const struct entry *entry, struct buf *out, struct err *err)
{
	const char *name;
	json_t *value;

	if (store_text_check(entry, err) < 0)
		return -1;
	json_object_foreach(entry->fields, name, value)
		if (write_field(name, value, out, err) < 0)
			return err_wrap(err, "an env file cannot hold the field \"%s\"", name);
	return 0;
}

int store_text_check(const struct entry *entry, struct err *err)
{
	if (entry->ttl_ms)
		return err_set(err,
			       "it is generated for each lease, so it has no values of its own");
	return 0;
}
