#include "mount/config/reader.h"

#include "backend/base/clock.h"
#include "backend/base/limits.h"
#include "backend/base/signals.h"
#include "backend/base/text.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>

json_t *convert_from_text(struct reader *reader, const struct item *item, const struct buf *text)
{
	json_t *value = strlen(buf_str(text)) == text->len ? json_string(buf_str(text)) : NULL;

	return value ? value : reader_expected(reader, item, "UTF-8 text, without NUL");
}

json_t *convert_string(struct reader *reader, const struct item *item)
{
	AUTO_BUF struct buf text = { 0 };

	return expand_strict(reader, item, 0, &text) < 0 ? NULL
							 : convert_from_text(reader, item, &text);
}

json_t *convert_each(struct reader *reader, const struct item *item, converter *convert)
{
	AUTO_JSON json_t *list = json_array();
	bool is_list = item->kind == ITEM_LIST;

	for (item = is_list ? item->first : item; item; item = is_list ? item->next : NULL)
		if (json_array_append_new(list, convert(reader, item)) < 0)
			return NULL;
	return json_incref(list);
}

json_t *convert_strings(struct reader *reader, const struct item *item)
{
	return convert_each(reader, item, convert_string);
}

json_t *convert_line(struct reader *reader, const struct item *item, size_t limit)
{
	AUTO_JSON json_t *value = convert_string(reader, item);
	size_t len = json_string_length(value);

	if (!value)
		return NULL;
	if (!len || !text_is_printable(json_string_value(value)))
		return reader_expected(reader, item, "one line of text, and not empty");
	if (len <= limit)
		return json_incref(value);
	reader_fail(reader, item->place, "%.64s is longer than the limit of %zu bytes", item->name,
		    limit);
	return NULL;
}

json_t *convert_name(struct reader *reader, const struct item *item)
{
	return convert_line(reader, item, PATH_MAX - 1);
}

json_t *convert_count(struct reader *reader, const struct item *item, long most)
{
	AUTO_JSON json_t *text = convert_string(reader, item);
	AUTO_FREE char *wanted = xasprintf("a number from 1 to %ld", most);
	const char *digits = json_string_value(text);
	long count = digits ? strtol(digits, NULL, 10) : 0;

	if (digits && (digits[strspn(digits, "0123456789")] || count < 1 || count > most))
		return reader_expected(reader, item, wanted);
	return digits ? json_integer(count) : NULL;
}

json_t *convert_address(struct reader *reader, const struct item *item,
			int (*parse)(struct address *, const char *, struct err *),
			struct address *address)
{
	AUTO_JSON json_t *text = convert_name(reader, item);
	struct err why;

	if (!text || parse(address, json_string_value(text), &why) == 0)
		return json_incref(text);
	reader_fail(reader, item->place, "%.64s: %s", item->name, why.text);
	return NULL;
}

bool config_parse_bool(const char *text, bool *value)
{
	*value = !strcasecmp(text, "true") || !strcasecmp(text, "t") || streq(text, "1");
	return *value || !strcasecmp(text, "false") || !strcasecmp(text, "f") || streq(text, "0");
}

/* Gives "" for a list or a map, so that the caller's error says what it wants. */
static json_t *scalar(struct reader *reader, const struct item *item)
{
	return item->kind >= ITEM_LIST ? json_string("") : convert_string(reader, item);
}

json_t *convert_bool(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *text = scalar(reader, item);
	bool value;

	if (!text)
		return NULL;
	if (!config_parse_bool(json_string_value(text), &value))
		return reader_expected(reader, item, "true or false");
	return json_boolean(value);
}

json_t *convert_flag(struct reader *reader, const struct item *item)
{
	json_t *value = convert_bool(reader, item);

	return json_is_false(value) ? json_null() : value;
}

json_t *convert_duration(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *text = scalar(reader, item);
	msec_t duration;

	if (!text)
		return NULL;
	if (!clock_parse_duration(json_string_value(text), &duration))
		return reader_expected(reader, item,
				       "a duration such as \"250ms\", \"30s\" or \"1h30m\"");
	return json_integer(duration);
}

json_t *convert_interval(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *duration = convert_duration(reader, item);

	if (duration && json_integer_value(duration) == 0)
		return reader_expected(reader, item, "longer than zero");
	return json_incref(duration);
}

static json_t *bounded(struct reader *reader, const struct item *item, converter *convert)
{
	AUTO_JSON json_t *duration = convert(reader, item);

	if (json_integer_value(duration) > LIMIT_DELAY_HOURS * HOUR)
		return reader_expected(reader, item, "within the limit of 24h");
	return json_incref(duration);
}

json_t *convert_delay(struct reader *reader, const struct item *item)
{
	return bounded(reader, item, convert_duration);
}

json_t *convert_timeout(struct reader *reader, const struct item *item)
{
	return bounded(reader, item, convert_interval);
}

json_t *convert_refresh_interval(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *interval = convert_interval(reader, item);

	if (interval && reader->sandbox && json_integer_value(interval) < SECOND)
		return reader_expected(reader, item, "at least 1s in a sandbox");
	return json_incref(interval);
}

json_t *convert_signal(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *text = scalar(reader, item);
	int number = text ? signal_parse(json_string_value(text)) : 0;

	if (!text)
		return NULL;
	/* Nomad writes "" for none. */
	if (item_is_string(item) && !item->len)
		return json_null();
	return number ? json_integer(number)
		      : reader_expected(reader, item, "a signal such as \"SIGHUP\"");
}

int convert_choice(struct reader *reader, const struct item *item, const char *const *choices)
{
	AUTO_JSON json_t *text = scalar(reader, item);
	AUTO_BUF struct buf wanted = { 0 };

	if (!text)
		return -1;
	for (int i = 0; choices[i]; i++)
		if (strcasecmp(json_string_value(text), choices[i]) == 0)
			return i;
	for (int i = 0; choices[i]; i++)
		buf_printf(&wanted, "%s\"%s\"",
			   !i               ? ""
			   : choices[i + 1] ? ", "
					    : " or ",
			   choices[i]);
	reader_expected(reader, item, buf_str(&wanted));
	return -1;
}

json_t *convert_resolve(struct reader *reader, const struct item *item, const char *path)
{
	AUTO_BUF struct buf resolved = { 0 };

	if (*path != '/' && reader->directory) {
		while (str_after(path, "./"))
			path += 1 + strspn(path + 1, "/");
		buf_printf(&resolved, "%s/", reader->directory);
	}
	buf_add_str(&resolved, path);
	return convert_from_text(reader, item, &resolved);
}

json_t *convert_path(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *path = convert_name(reader, item);

	if (path && str_after(json_string_value(path), "~/"))
		return reader_expected(reader, item,
				       "a path without ~, which only a shell expands");
	return path ? convert_resolve(reader, item, json_string_value(path)) : NULL;
}

json_t *convert_server_path(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *path = convert_line(reader, item, LIMIT_SECRET_PATH_BYTES);

	if (path && !setting_is_server_path(json_string_value(path)))
		return reader_expected(reader, item, "a path on the server, without \"..\"");
	return json_incref(path);
}

/* A password in it would reach the logs. */
json_t *convert_server_address(const char *text)
{
	const char *rest = str_after(text, "unix://");
	size_t len = strlen(text);

	if (rest)
		return *rest == '/' && strlen(rest) < sizeof((struct sockaddr_un){ 0 }.sun_path)
			       ? json_string(text)
			       : NULL;
	rest = str_after(text, "https://");
	rest = rest ? rest : str_after(text, "http://");
	if (!rest || strchr("/:", *rest) || strpbrk(rest, "@?#,"))
		return NULL;
	for (; *rest; rest++)
		if (!isgraph((unsigned char)*rest))
			return NULL;
	while (text[len - 1] == '/')
		len--;
	return json_stringn(text, len);
}

static json_t *convert_namespace(struct reader *reader, const struct item *item)
{
	return item_is_string(item) && !item->len ? json_string("") : convert_name(reader, item);
}

struct attribute convert_setting(const struct setting *setting)
{
	static converter *const converters[] = {
		[SETTING_BOOL] = convert_bool,
		[SETTING_NAME] = convert_name,
		[SETTING_NAMESPACE] = convert_namespace,
		[SETTING_SERVER_PATH] = convert_server_path,
		[SETTING_FILE] = convert_path,
		[SETTING_DIRECTORY] = convert_path,
		[SETTING_PEM] = convert_string,
	};

	return (struct attribute){ setting->name, .convert = converters[setting->type] };
}

static json_t *any_number(const struct item *item)
{
	struct err ignored;
	json_t *number = json_parse(item->text, item->len, &ignored);

	/* JSON has no 007, and dropping the zeros would change a secret. */
	return number ? number : json_string(item->text);
}

static json_t *any_string(struct reader *reader, const struct item *item)
{
	AUTO_BUF struct buf text = { 0 };
	json_t *value;

	if (expand_strict(reader, item, 0, &text) < 0)
		return NULL;
	value = json_stringn(buf_str(&text), text.len);
	return value ? value : reader_expected(reader, item, "UTF-8 text");
}

static json_t *any_value(struct reader *reader, const struct item *item)
{
	if (item->kind == ITEM_NULL)
		return json_null();
	if (item->kind == ITEM_BOOL)
		return json_boolean(streq(item->text, "true"));
	if (item->kind == ITEM_NUMBER)
		return any_number(item);
	if (item_is_object(item))
		return convert_fields(reader, item);
	if (item->kind == ITEM_LIST)
		return convert_each(reader, item, any_value);
	return any_string(reader, item);
}

json_t *convert_fields(struct reader *reader, const struct item *item)
{
	const struct item *body = reader_only_body(reader, item);
	AUTO_JSON json_t *fields = json_object();

	if (!body)
		return NULL;
	for (const struct item *member = body->first; member; member = member->next) {
		if (json_object_get(fields, member->name)) {
			reader_fail(reader, member->name_place, "%.64s is already set",
				    member->name);
			return NULL;
		}
		if (json_object_set_new(fields, member->name, any_value(reader, member)) < 0)
			return NULL;
	}
	return json_incref(fields);
}
