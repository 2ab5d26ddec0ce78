#include "mount/register/spec_check.h"

#include "backend/base/limits.h"
#include "backend/base/map.h"
#include "backend/base/text.h"
#include "backend/provider/table.h"
#include "fs/task/weight.h"

#include <limits.h>
#include <signal.h>
#include <string.h>

/* Room for a configuration's deepest value, within a block. */
#define MOST_DEPTH (2 * LIMIT_NESTING)

/* A table ends with a row without a name. */
struct member {
	const char *name;
	bool (*is_valid)(json_t *value); /* or NULL for a number between the next two */
	int64_t least, most;
};

bool sandbox_spec_may_parse(const struct buf *text)
{
	size_t values = 0;
	bool in_string = false;
	int depth = 0;

	for (size_t at = 0; at < text->len && depth >= 0 && depth <= MOST_DEPTH; at++) {
		char byte = text->data[at];

		if (byte == '"') {
			in_string = !in_string;
		} else if (in_string) {
			at += byte == '\\';
		} else {
			values += byte == ',' || byte == '[' || byte == '{';
			depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
		}
	}
	/* Twice what any budget admits, so that a spec just past it is told which limit it met. */
	return depth == 0 && values <= 2 * LIMIT_SANDBOX_HELD_BYTES / WEIGHT_OF_JSON_VALUE;
}

static bool is_flag(json_t *value)
{
	return json_is_boolean(value);
}

static bool is_list(json_t *value)
{
	return json_is_array(value);
}

static bool is_object(json_t *value)
{
	return json_is_object(value);
}

static bool is_text(json_t *value)
{
	return json_is_string(value) && !json_digits(value) &&
	       strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_line(json_t *value, size_t longest)
{
	return is_text(value) && json_string_length(value) > 0 &&
	       json_string_length(value) <= longest && text_is_printable(json_string_value(value));
}

static bool is_texts(json_t *value)
{
	json_t *element;
	size_t index;

	json_array_foreach(value, index, element)
		if (!is_text(element))
			return false;
	return json_is_array(value);
}

/* See task_spec_bytes(). */
static bool is_bytes(json_t *value)
{
	return json_is_string(value) || json_is_object(value);
}

static bool is_task_name(json_t *value)
{
	return is_line(value, NAME_MAX) && !strchr(".-", *json_string_value(value));
}

/* task_spec_decode() refuses the names that would leave the task's directory. */
static bool is_block_name(json_t *value)
{
	return is_line(value, LIMIT_BLOCK_NAME_BYTES);
}

static bool is_path(json_t *value)
{
	return is_line(value, LIMIT_SECRET_PATH_BYTES);
}

/* One without logins, such as the embedded store, would serve a sandbox the host's secrets. */
static bool is_provider(json_t *value)
{
	enum provider_kind kind;

	return is_text(value) && provider_parse(json_string_value(value), &kind) &&
	       provider_type(kind)->logins;
}

static bool is_logins(json_t *value)
{
	size_t valid = 0;

	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++)
		valid += provider_sandbox_login_is_valid(
			kind, json_object_get(value, provider_name(kind)));
	return json_is_object(value) && valid == json_object_size(value);
}

static bool is_variables(json_t *value)
{
	const char *name;
	json_t *field;
	size_t len;

	json_object_keylen_foreach(value, name, len, field)
		if (!template_is_variable_name(name, len) || !is_text(field))
			return false;
	return json_is_object(value);
}

static bool is_flag_or_variable(json_t *value)
{
	return is_flag(value) ||
	       (is_text(value) &&
		template_is_variable_name(json_string_value(value), json_string_length(value)));
}

static bool is_all_or_variables(json_t *value)
{
	return json_is_true(value) || is_variables(value);
}

/* Of "ready" and "validate" the daemon reads only this. */
static bool has_timeout(json_t *value)
{
	msec_t timeout = json_get_int(value, "timeout_ms", 0);

	return timeout > 0 && timeout <= LIMIT_DELAY_HOURS * HOUR;
}

static bool is_listeners(json_t *value)
{
	return is_texts(value) && json_array_size(value) <= LIMIT_LISTENERS;
}

static bool is_group(json_t *value)
{
	return is_line(value, LIMIT_GROUP_NAME_BYTES);
}

static bool is_scheduler(json_t *value)
{
	return is_text(value) && streq(json_string_value(value), "nomad");
}

static const struct member task_members[] = {
	{ "format", NULL, TASK_SPEC_FORMAT, TASK_SPEC_FORMAT },
	{ "name", .is_valid = is_task_name },
	{ "uid", NULL, 0, UINT32_MAX },
	{ "gid", NULL, 0, UINT32_MAX },
	{ "sandboxed", .is_valid = is_flag },
	{ "provider", .is_valid = is_provider },
	{ "auth", .is_valid = is_logins },
	{ "env", .is_valid = is_object },
	{ "inherited", .is_valid = is_object },
	{ "blocks", .is_valid = is_list },
	{ "origins", .is_valid = is_list },
	{ "parsed_bytes", NULL, 0, LIMIT_SANDBOX_HELD_BYTES },
	{ "startup_timeout_ms", NULL, 1, NEVER },
	{ "max_stale_ms", NULL, 0, NEVER },
	{ "refresh_interval_ms", NULL, SECOND, NEVER },
	{ "kill_signal", NULL, 1, NSIG - 1 },
	{ "kill_timeout_ms", NULL, 0, NEVER },
	{ "linger_ms", NULL, 0, (LIMIT_LINGER_HOURS * HOUR) },
	{ "ready", .is_valid = has_timeout },
	{ "listen", .is_valid = is_listeners },
	{ "overlap", .is_valid = is_flag },
	{ "restart_group", .is_valid = is_group },
	{ "restart_group_size", NULL, 1, LIMIT_GROUP_SIZE },
	{ "restart_by", .is_valid = is_scheduler },
	{ "shutdown_delay_ms", NULL, 0, (LIMIT_DELAY_HOURS * HOUR) },
	{ 0 },
};

/* What is within "change_script", "wait_ms" and "places" only the task's own notifier acts on. */
static const struct member block_members[] = {
	{ "name", .is_valid = is_block_name },
	{ "uid", NULL, 0, UINT32_MAX - 1 },
	{ "gid", NULL, 0, UINT32_MAX - 1 },
	{ "perms", NULL, 0, 0777 },
	{ "lazy", .is_valid = is_flag },
	{ "once", .is_valid = is_flag },
	{ "refresh_interval_ms", NULL, SECOND, NEVER },
	{ "change_mode", .is_valid = is_text },
	{ "change_signal", NULL, 1, NSIG - 1 },
	{ "change_script", .is_valid = is_object },
	{ "splay_ms", NULL, 0, NEVER },
	{ "wait_ms", .is_valid = is_list },
	{ "places", .is_valid = is_object },
	{ 0 },
};

static const struct member template_members[] = {
	{ "template", .is_valid = is_bytes },      { "env", .is_valid = is_flag_or_variable },
	{ "writes", .is_valid = is_list },         { "written", .is_valid = is_text },
	{ "left_delimiter", .is_valid = is_text }, { "right_delimiter", .is_valid = is_text },
	{ "validate", .is_valid = has_timeout },   { "error_on_missing_key", .is_valid = is_flag },
	{ "confined", .is_valid = is_flag },       { 0 },
};

static const struct member secret_members[] = {
	{ "path", .is_valid = is_path },
	{ "provider", .is_valid = is_provider },
	{ "env", .is_valid = is_all_or_variables },
	{ "params", .is_valid = is_object },
	{ "fields", .is_valid = is_texts },
	{ "base64", .is_valid = is_texts },
	{ "rotate_before_ms", NULL, 1, NEVER },
	{ "optional", .is_valid = is_flag },
	{ "default", .is_valid = is_object },
	{ "validate", .is_valid = has_timeout },
	{ 0 },
};

static const struct member token_members[] = {
	{ "token", .is_valid = is_flag },
	{ "env", .is_valid = is_variables },
	{ 0 },
};

static int refuse(struct err *err, const char *what)
{
	return err_set(err, "the renderer gave a spec that a sandbox may not have: %s", what);
}

/* Adds to `*count` how many of the table's members `object` has. */
static int check_members(const json_t *object, const struct member *row, size_t *count,
			 struct err *err)
{
	for (; row->name; row++) {
		json_t *value = json_object_get(object, row->name);

		if (!value)
			continue;
		if (row->is_valid
			    ? !row->is_valid(value)
			    : !json_is_integer(value) || json_integer_value(value) < row->least ||
				      json_integer_value(value) > row->most)
			return refuse(err, row->name);
		++*count;
	}
	return 0;
}

/* Each line of `map` has a range's start inside the namespace, its start outside, and its length.
 */
static bool is_mapped(const json_t *id, const char *map)
{
	if (!id || !map)
		return true;
	for (char *end;; map = end) {
		int64_t first, count;

		strtoll(map, &end, 10);
		first = strtoll(end, &end, 10);
		count = strtoll(end, &end, 10);
		if (count <= 0)
			return false;
		if (json_integer_value(id) >= first && json_integer_value(id) - first < count)
			return true;
	}
}

static int check_block(const json_t *block, const char *uid_map, const char *gid_map,
		       struct err *err)
{
	const struct member *own = json_object_get(block, "template") ? template_members
				   : json_object_get(block, "token")  ? token_members
								      : secret_members;
	size_t count = 0;

	if (check_members(block, block_members, &count, err) < 0 ||
	    check_members(block, own, &count, err) < 0)
		return -1;
	if (count != json_object_size(block) || !json_object_get(block, "name"))
		return refuse(err, "a block's members");
	if (!is_mapped(json_object_get(block, "uid"), uid_map) ||
	    !is_mapped(json_object_get(block, "gid"), gid_map))
		return refuse(err, "an owner that its user namespace lacks");
	return 0;
}

static bool names_overlap(const json_t *blocks)
{
	struct map names = { 0 };
	bool overlap = false;
	json_t *block;
	size_t index;

	json_array_foreach(blocks, index, block)
		overlap |= map_put_str(&names, json_get_str(block, "name"), block) != NULL;
	json_array_foreach(blocks, index, block) {
		const char *name = json_get_str(block, "name");

		for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
			overlap |= map_get(&names, name, (size_t)(slash - name)) != NULL;
	}
	map_clear(&names, NULL);
	return overlap;
}

int sandbox_spec_check(json_t *task, const char *uid_map, const char *gid_map, struct err *err)
{
	json_t *blocks = json_object_get(task, "blocks"), *block;
	size_t count = 0, secrets = 0, index;

	if (check_members(task, task_members, &count, err) < 0)
		return -1;
	if (count != json_object_size(task) || !json_object_get(task, "name"))
		return refuse(err, "a task's members");
	json_array_foreach(blocks, index, block) {
		if (check_block(block, uid_map, gid_map, err) < 0)
			return -1;
		secrets += json_object_get(block, "path") != NULL;
	}
	if (secrets > LIMIT_SECRETS_PER_TASK)
		return refuse(err, "too many secrets");
	return names_overlap(blocks) ? refuse(err, "one name within another") : 0;
}
