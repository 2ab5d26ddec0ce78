/* What all blocks share: who owns the files, and what a change sets off. */
#include "mount/config/reader.h"

#include "backend/base/clock.h"
#include "fs/task/spec.h"

#include <signal.h>
#include <string.h>

/* As in consul-template, when only `min` is given. */
enum { WAIT_MAX_FACTOR = 4 };

static json_t *convert_change_mode(struct reader *reader, const struct item *item)
{
	const char *const names[] = { change_mode_name(CHANGE_RESTART),
				      change_mode_name(CHANGE_SIGNAL),
				      change_mode_name(CHANGE_SCRIPT),
				      change_mode_name(CHANGE_NOOP), NULL };
	int mode = convert_choice(reader, item, names);

	return mode < 0 ? NULL : mode == 0 ? json_null() : json_string(names[mode]);
}

/* Vault Agent's "MIN" or "MIN:MAX". */
static json_t *wait_from_text(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *text = convert_string(reader, item);
	AUTO_FREE char *first = xstrdup(json_string_value(text));
	char *second = first ? strchr(first, ':') : NULL;
	msec_t min, max = 0;

	if (!first)
		return NULL;
	if (second)
		*second++ = '\0';
	if (!clock_parse_duration(first, &min) || (second && !clock_parse_duration(second, &max)))
		return reader_expected(reader, item, "a block of min and max, or \"MIN:MAX\"");
	return json_pack("{s:I, s:o*}", "min", (json_int_t)min, "max",
			 second ? json_integer(max) : NULL);
}

static json_t *convert_wait(struct reader *reader, const struct item *item)
{
	static const struct attribute attributes[] = {
		{ "min", .convert = convert_duration },
		{ "max", .convert = convert_duration },
		{ "enabled", .convert = convert_bool },
		{ 0 },
	};
	AUTO_JSON json_t *wait =
		item->kind < ITEM_LIST
			? wait_from_text(reader, item)
			: reader_block(reader, item, &(struct schema){ "in wait", { attributes } });
	msec_t min = json_get_int(wait, "min", 0);
	msec_t max = json_get_int(wait, "max", WAIT_MAX_FACTOR * min);

	if (!wait)
		return NULL;
	if (min > max) {
		reader_fail(reader, item->name_place, "wait's min is longer than its max");
		return NULL;
	}
	if (json_is_false(json_object_get(wait, "enabled")))
		return json_null();
	return json_pack("[I, I]", (json_int_t)min, (json_int_t)max);
}

/* Octal even as a bare number. The mount is nosuid, so the three high bits are dropped. */
static json_t *convert_perms(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *text = convert_string(reader, item);
	const char *digits = json_string_value(text);
	long mode;

	if (!digits)
		return NULL;
	mode = strtol(digits, NULL, 8);
	if (!*digits || digits[strspn(digits, "01234567")] || mode > 07777)
		return reader_expected(reader, item, "an octal mode such as \"0440\"");
	return json_integer(mode & 0777);
}

const struct attribute change_attributes[] = {
	{ "change_mode", .convert = convert_change_mode },
	{ "change_signal", .convert = convert_signal },
	{ "change_script", .convert = convert_script },
	{ "validate", .convert = convert_validate },
	{ "splay", convert_duration, .key = "splay_ms" },
	{ "wait", convert_wait, .key = "wait_ms" },
	{ "lazy", .convert = convert_flag },
	{ 0 },
};

const struct attribute owner_attributes[] = {
	{ "perms", .convert = convert_perms },
	{ "uid", .convert = account_uid },
	{ "gid", .convert = account_group },
	{ "user", account_uid, "uid", .host_only = AN_OWNER },
	{ "group", account_group, "gid", .host_only = AN_OWNER },
	{ 0 },
};

/* Keeps a signal or a script only under the mode that uses it. */
static int settle(struct reader *reader, const struct item *body, json_t *block)
{
	const char *mode = json_get_str(block, "change_mode");

	if (!streq(mode, change_mode_name(CHANGE_SIGNAL)))
		json_object_del(block, "change_signal");
	else if (!json_object_get(block, "change_signal"))
		json_object_set_new(block, "change_signal", json_integer(SIGHUP));
	if (!streq(mode, change_mode_name(CHANGE_SCRIPT)))
		json_object_del(block, "change_script");
	else if (!json_object_get(block, "change_script"))
		return reader_fail(reader, item_find(body, "change_mode")->name_place,
				   "change_mode \"script\" needs change_script");
	return 0;
}

int change_finish(struct reader *reader, const struct item *body, json_t *block)
{
	if (places_finish(reader, body, block) < 0 ||
	    reader_exclusive(reader, body, (const char *[]){ "uid", "user", NULL }) < 0 ||
	    reader_exclusive(reader, body, (const char *[]){ "gid", "group", NULL }) < 0)
		return -1;
	/* As in Nomad: the signal may tell a task to read its token's file again. */
	if (json_object_get(block, "env") && !json_object_get(block, "token") &&
	    streq(json_get_str(block, "change_mode"), change_mode_name(CHANGE_SIGNAL)))
		return reader_fail(
			reader, item_find(body, "change_mode")->name_place,
			"a block that sets variables cannot have change_mode \"signal\": "
			"no signal changes a process's environment. Use \"restart\"");
	if (json_object_get(block, "env") && json_object_get(block, "lazy"))
		return reader_fail(reader, item_find(body, "lazy")->name_place,
				   "a lazy block cannot have env: variables are needed before the "
				   "task starts");
	return settle(reader, body, block);
}
