/* The types of settings. No error quotes a value. */
#include "mount/convert/conversion.h"

#include "backend/base/clock.h"
#include "backend/base/signals.h"
#include "backend/base/text.h"
#include "backend/provider/setting.h"
#include "mount/config/config.h"

#include <limits.h>
#include <string.h>

void value_refuse(struct conversion *conversion, const struct item *item, const char *wanted)
{
	AUTO_BUF struct buf name = { 0 };

	text_add_printable(&name, item->name);
	if (!conversion->failed)
		document_fail(conversion->document, item->place, conversion->err,
			      "%.64s must be %s", buf_str(&name), wanted);
	conversion->failed = true;
}

const char *value_keep(struct conversion *conversion, char *text)
{
	AUTO_FREE char *given = text;

	return pool_copy(&conversion->document->memory, given, strlen(given));
}

/* Each gives leasefs's spelling, "" for unset, or NULL for a bad value. */

static const char *as_text(UNUSED struct conversion *conversion, const char *text)
{
	return text;
}

/* The Agent does not expand ~ either, but leasefs would refuse it. */
const char *value_path(struct conversion *conversion, const char *text)
{
	conversion->has_relative_path |= *text != '/';
	return *text == '~' ? value_keep(conversion, xasprintf("./%s", text)) : text;
}

static const char *as_mount(struct conversion *conversion, const char *text)
{
	size_t len;

	text += strspn(text, "/");
	text = str_after(text, "auth/") ? str_after(text, "auth/") : text;
	for (len = strlen(text); len && text[len - 1] == '/';)
		len--;
	return setting_is_server_path(text) ? value_keep(conversion, xmemdup(text, len)) : NULL;
}

static const char *as_bool(UNUSED struct conversion *conversion, const char *text)
{
	bool value;

	return !config_parse_bool(text, &value) ? NULL : value ? "true" : "false";
}

static const char *as_negated(struct conversion *conversion, const char *text)
{
	text = as_bool(conversion, text);
	return !text ? NULL : streq(text, "true") ? "false" : "true";
}

static const char *as_duration(UNUSED struct conversion *conversion, const char *text)
{
	msec_t duration;

	return clock_parse_duration(text, &duration) ? text : NULL;
}

static const char *as_interval(UNUSED struct conversion *conversion, const char *text)
{
	msec_t duration;

	return !clock_parse_duration(text, &duration) ? NULL : duration ? text : "";
}

static const char *as_signal(UNUSED struct conversion *conversion, const char *text)
{
	return signal_parse(text) ? text : NULL;
}

static const struct {
	const char *(*spell)(struct conversion *conversion, const char *text);
	const char *wanted;
} types[] = {
	[VALUE_TEXT] = { as_text, "one line of UTF-8 text" },
	[VALUE_PATH] = { value_path, "a path, as one line of UTF-8 text" },
	[VALUE_MOUNT] = { as_mount, "a path on the server, without \"..\"" },
	[VALUE_BOOL] = { as_bool, "true or false" },
	[VALUE_NEGATED] = { as_negated, "true or false" },
	[VALUE_DURATION] = { as_duration, "a duration such as \"30s\"" },
	[VALUE_INTERVAL] = { as_interval, "a duration such as \"30s\"" },
	[VALUE_SIGNAL] = { as_signal, "a signal such as \"SIGHUP\"" },
};

const char *value_take(struct conversion *conversion, struct keys *keys, const char *path,
		       enum value_type type)
{
	struct key *key = keys_take(keys, path);
	const struct item *item = key ? key->item : NULL;
	const char *value = NULL;

	if (!item || (item_is_string(item) && !item->len))
		return NULL;
	if (item->kind < ITEM_FILE && item->len < PATH_MAX && strlen(item->text) == item->len &&
	    text_is_printable(item->text))
		value = types[type].spell(conversion, item->text);
	if (!value && item_is_string(item) && type != VALUE_TEXT && type != VALUE_PATH &&
	    strpbrk(item->text, "${"))
		key->state = KEY_PLACEHOLDER;
	else if (!value)
		value_refuse(conversion, item, types[type].wanted);
	return value && *value ? value : NULL;
}

bool value_take_true(struct conversion *conversion, struct keys *keys, const char *path)
{
	return streq(value_take(conversion, keys, path, VALUE_BOOL), "true");
}

bool value_take_any(struct conversion *conversion, struct keys *keys, const char *path)
{
	const char *value = value_take(conversion, keys, path, VALUE_TEXT);

	return value && !streq(value, "false") && !streq(as_interval(conversion, value), "");
}

json_t *value_take_words(struct conversion *conversion, struct keys *keys, const char *path)
{
	const struct key *key = keys_take(keys, path);
	const struct item *word = key ? key->item : NULL;
	bool is_list = word && word->kind == ITEM_LIST;
	json_t *words = json_array();

	for (word = is_list ? word->first : word; word; word = is_list ? word->next : NULL)
		if (word->kind == ITEM_NULL || word->kind >= ITEM_FILE ||
		    strlen(word->text) != word->len ||
		    json_array_append_new(words, json_string(word->text)) < 0)
			value_refuse(conversion, word, "a string of UTF-8, or a list of them");
	return words;
}

void value_move(struct conversion *conversion, struct keys *keys, const char *prefix,
		const struct value_rule *rules)
{
	const char *last_name = NULL, *last_value = NULL;

	for (const struct value_rule *rule = rules; rule->from; rule++) {
		AUTO_FREE char *path = xasprintf("%s%s", prefix, rule->from);
		const char *value = value_take(conversion, keys, path, rule->type);

		if (!value)
			continue;
		if (streq(rule->to, last_name)) {
			if (!streq(value, last_value))
				keys_take(keys, path)->state = KEY_OVERRIDDEN;
			continue;
		}
		last_name = rule->to;
		last_value = value;
		if (rule->type == VALUE_BOOL || rule->type == VALUE_NEGATED)
			hcl_literal(&conversion->out, rule->to, value);
		else
			hcl_string(&conversion->out, rule->to, value);
	}
}
