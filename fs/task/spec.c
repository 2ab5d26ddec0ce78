#include "fs/task/spec.h"

#include "backend/base/json_fold.h"
#include "backend/base/limits.h"
#include "fs/task/weight.h"
#include "fs/template/survey.h"

#include <inttypes.h>
#include <linux/limits.h>
#include <signal.h>
#include <string.h>

#define DEFAULT_STARTUP_TIMEOUT (30 * SECOND)
#define DEFAULT_REFRESH_INTERVAL (60 * SECOND)
#define DEFAULT_KILL_TIMEOUT (5 * SECOND)
/* A restart by Nomad ends the sandbox, whose next start must find its leases. */
#define RESTART_LINGER (2 * MINUTE)
#define DEFAULT_SPLAY (5 * SECOND)

static const char *const change_modes[] = { "restart", "signal", "script", "noop" };

const char *change_mode_name(enum change_mode mode)
{
	return change_modes[mode];
}

json_t *task_spec_bytes(const char *data, size_t len)
{
	json_t *text = json_stringn(data, len);

	return text ? text : json_pack("{s:o}", "base64", json_bytes(data, len));
}

/* A string of the bytes, which need not be UTF-8; or NULL. */
static json_t *decode_bytes(json_t *value)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (json_is_string(value))
		return json_incref(value);
	if (!json_to_bytes(json_object_get(value, "base64"), &bytes))
		return NULL;
	return json_stringn_nocheck(buf_str(&bytes), bytes.len);
}

json_t *task_spec_origin(const struct template_origin *origin)
{
	return json_pack("[o, I, I, I, b]", json_text(origin->file), (json_int_t)origin->line,
			 (json_int_t)origin->column, (json_int_t)origin->indent, origin->one_line);
}

static int64_t element(const json_t *array, size_t index)
{
	return json_integer_value(json_array_get(array, index));
}

static struct template_origin decode_origin(const json_t *origin)
{
	return (struct template_origin){ .file = json_string_value(json_array_get(origin, 0)),
					 .line = (unsigned)element(origin, 1),
					 .column = (unsigned)element(origin, 2),
					 .indent = (unsigned)element(origin, 3),
					 .one_line = json_is_true(json_array_get(origin, 4)) };
}

static int damaged(struct err *err, const char *what)
{
	return err_set(err, "damaged task spec: no valid %s", what);
}

static bool is_reserved(const char *path)
{
	static const char *const reserved[] = { ".leasefs", ".environ", ".manifest.json" };

	for (size_t i = 0; i < ARRAY_LEN(reserved); i++) {
		const char *rest = str_after(path, reserved[i]);

		if (rest && (!*rest || *rest == '/'))
			return true;
	}
	return false;
}

const char *task_spec_path_problem(const char *path)
{
	if (is_reserved(path))
		return "is reserved: .leasefs, .environ and .manifest.json are leasefs's own";
	for (size_t depth = 0, len; depth < LIMIT_NESTING; depth++, path += len + 1) {
		len = strcspn(path, "/");
		if (len == 0 || (len == 1 && *path == '.'))
			return "names no file";
		if (len == 2 && str_after(path, ".."))
			return "cannot hold \"..\": files stay within the task's directory";
		if (len > NAME_MAX)
			return "has a part longer than the limit of 255 bytes";
		if (!path[len])
			return NULL;
	}
	return "is nested deeper than the limit of 64";
}

/* The configuration has checked this. A spec from elsewhere must still not upset the tree. */
static bool is_safe_name(const char *name)
{
	return name && !task_spec_path_problem(name);
}

static msec_t get_duration(const json_t *json, const char *key, msec_t fallback)
{
	return msec_max(msec_min(json_get_int(json, key, fallback), NEVER), 0);
}

/* A block owns what it points to, since its JSON is folded later. */
static json_t *keep(const json_t *block, const char *key)
{
	return json_incref(json_object_get(block, key));
}

static bool has_only_strings(json_t *object)
{
	const char *name;
	json_t *value;

	json_object_foreach(object, name, value)
		if (!json_get_str(object, name))
			return false;
	return true;
}

static int decode_change(const json_t *json, struct change_action *change, struct err *err)
{
	const char *mode = json_get_str(json, "change_mode");

	*change = (struct change_action){
		.signal = (int)json_get_int(json, "change_signal", 0),
		.script = keep(json, "change_script"),
		.splay_ms = get_duration(json, "splay_ms", DEFAULT_SPLAY),
		.wait_min_ms = element(json_object_get(json, "wait_ms"), 0),
		.wait_max_ms = element(json_object_get(json, "wait_ms"), 1),
	};
	for (; change->mode <= CHANGE_NOOP; change->mode++)
		if (!mode || streq(mode, change_modes[change->mode]))
			return 0;
	return damaged(err, "change_mode");
}

static struct template *parse_template(const json_t *block, const json_t *origin, bool in_sandbox,
				       size_t others_size, struct err *err)
{
	AUTO_JSON json_t *text = decode_bytes(json_object_get(block, "template"));
	struct template_options options = {
		.origin = decode_origin(origin),
		.left_delimiter = json_get_str(block, "left_delimiter"),
		.right_delimiter = json_get_str(block, "right_delimiter"),
		.error_on_missing_key =
			!json_is_false(json_object_get(block, "error_on_missing_key")),
		.env = json_get_bool(block, "env"),
		.confined = in_sandbox || json_get_bool(block, "confined"),
		.sandboxed = in_sandbox,
		.writes = json_object_get(block, "writes"),
		.written = json_get_str(block, "written"),
		.others_size = others_size,
	};

	if (text && options.origin.file)
		return template_parse(json_string_value(text), json_string_length(text), &options,
				      err);
	damaged(err, "template");
	return NULL;
}

struct template *task_spec_parse_template(const json_t *block, const json_t *origin,
					  bool in_sandbox, struct err *err)
{
	return parse_template(block, origin, in_sandbox, 0, err);
}

static int decode_template(const struct task_spec *spec, struct block_spec *block, json_t *origin,
			   struct err *err)
{
	block->is_template = true;
	block->origin = origin;
	block->variable = xstrdup(json_get_str(block->json, "env"));
	block->sets_env = block->variable || json_get_bool(block->json, "env");
	block->is_written = json_get_str(block->json, "written");
	if (block->is_written)
		block->writer = block > spec->blocks ? block[-1].writer : NULL;
	else if (json_object_get(block->json, "writes"))
		block->writer = block;
	if (block->is_written && !block->writer)
		return damaged(err, "written");
	if (spec->sandboxed)
		return 0;
	block->template = parse_template(block->json, origin, false, 0, err);
	return block->template ? 0 : -1;
}

static int decode_secret(const struct task_spec *spec, struct block_spec *block, struct err *err)
{
	const json_t *json = block->json;
	const char *path = json_get_str(json, "path"), *named = json_get_str(json, "provider");
	json_t *params = json_object_get(json, "params");
	enum provider_kind provider = spec->provider;

	if (!path || (named && !provider_parse(named, &provider)))
		return damaged(err, "path");
	query_init(&block->query, provider, params ? QUERY_WRITE : QUERY_READ, path, params);
	block->sets_env = json_object_get(json, "env") != NULL;
	block->env = json_get_bool(json, "env") ? NULL : keep(json, "env");
	block->fields = keep(json, "fields");
	block->base64 = keep(json, "base64");
	block->defaults = keep(json, "default");
	block->optional = json_get_bool(json, "optional");
	block->rotate_before_ms = get_duration(json, "rotate_before_ms", 0);
	return has_only_strings(block->env) ? 0 : damaged(err, "env");
}

/* The host's token is never a task's to have. */
static int decode_token(const struct task_spec *spec, struct block_spec *block, struct err *err)
{
	query_init(&block->query, PROVIDER_VAULT, QUERY_TOKEN, "token", NULL);
	block->env = keep(block->json, "env");
	block->sets_env = block->env != NULL;
	return spec->auth[PROVIDER_VAULT] && has_only_strings(block->env) ? 0
									  : damaged(err, "token");
}

static int decode_blocks(struct task_spec *spec, struct err *err)
{
	json_t *blocks = json_object_get(spec->json, "blocks"), *json;
	const json_t *origins = json_object_get(spec->json, "origins");
	size_t i, templates = 0;

	spec->block_count = json_array_size(blocks);
	spec->blocks = xcalloc(spec->block_count, sizeof(*spec->blocks));
	json_array_foreach(blocks, i, json) {
		struct block_spec *block = &spec->blocks[i];
		bool has_group = spec->has_group || json_object_get(json, "gid");
		int result;

		block->json = json;
		block->name = xstrdup(json_get_str(json, "name"));
		block->lazy = json_get_bool(json, "lazy");
		block->once = json_get_bool(json, "once");
		block->refresh_interval_ms = get_duration(json, "refresh_interval_ms", 0);
		block->is_file = !json_object_get(json, "path");
		block->validate = keep(json, "validate");
		spec->validates |= block->validate != NULL;
		block->places = keep(json, "places");
		block->uid = (uid_t)json_get_int(json, "uid", spec->uid);
		block->gid = (gid_t)json_get_int(json, "gid", spec->gid);
		block->mode = (mode_t)json_get_int(json, "perms", has_group ? 0440 : 0400) & 0777;
		if (!is_safe_name(block->name))
			return damaged(err, "block name");
		if (decode_change(json, &block->change, err) < 0)
			return -1;
		if (json_object_get(json, "template"))
			result = decode_template(spec, block, json_array_get(origins, templates++),
						 err);
		else if (json_get_bool(json, "token"))
			result = decode_token(spec, block, err);
		else
			result = decode_secret(spec, block, err);
		if (result < 0)
			return -1;
	}
	return 0;
}

/*
 * Whether a block is given to another user or group, who must then be able to reach it. A mode
 * alone does that only in a sandbox, whose directory no user of the host can find.
 */
static bool has_other_readers(const struct task_spec *spec)
{
	for (size_t i = 0; i < spec->block_count; i++) {
		const struct block_spec *block = &spec->blocks[i];

		if (block->uid != spec->uid || block->gid != spec->gid ||
		    (spec->sandboxed && block->mode & 0077))
			return true;
	}
	return false;
}

/* Most tasks have no variables, and share one empty object. */
static json_t *no_variables;

__attribute__((constructor)) static void make_no_variables(void)
{
	no_variables = json_object();
}

static json_t *decode_env(const json_t *json)
{
	json_t *own = json_object_get(json, "env"), *inherited = json_object_get(json, "inherited");
	json_t *env, *value;
	const char *name;

	if (!inherited)
		return json_incref(json_is_object(own) ? own : no_variables);
	env = json_object();
	json_object_foreach(inherited, name, value)
		json_object_set_new(env, name, decode_bytes(value));
	json_object_update(env, own);
	return env;
}

static int check_weight(size_t weight, struct err *err)
{
	if (weight <= LIMIT_SANDBOX_HELD_BYTES)
		return 0;
	return err_set(err,
		       "its blocks and directories need more than the limit of %lu MiB "
		       "that the daemon holds for a sandbox",
		       LIMIT_SANDBOX_HELD_BYTES / MIB);
}

static int decode_task(struct task_spec *spec, struct err *err)
{
	const json_t *json = spec->json;
	int64_t format = json_get_int(json, "format", 0);
	int64_t uid = json_get_int(json, "uid", -1), gid = json_get_int(json, "gid", -1);

	if (format > TASK_SPEC_FORMAT)
		return err_set(err, "the task's spec has format %" PRId64 ", from a newer leasefs",
			       format);
	spec->name = json_get_str(json, "name");
	if (format < 1 || !is_safe_name(spec->name) || strchr(spec->name, '/') || uid < 0 ||
	    gid < 0 || !provider_parse(json_get_str(json, "provider"), &spec->provider))
		return damaged(err, "format, name, owner or provider");
	spec->uid = (uid_t)uid;
	spec->gid = (gid_t)gid;
	spec->user = json_get_str(json, "user");
	spec->has_user = json_get_bool(json, "has_user");
	spec->has_group = json_get_bool(json, "has_group");
	spec->sandboxed = json_get_bool(json, "sandboxed");
	spec->startup_timeout_ms =
		get_duration(json, "startup_timeout_ms", DEFAULT_STARTUP_TIMEOUT);
	spec->refresh_interval_ms =
		get_duration(json, "refresh_interval_ms", DEFAULT_REFRESH_INTERVAL);
	spec->kill_timeout_ms = get_duration(json, "kill_timeout_ms", DEFAULT_KILL_TIMEOUT);
	spec->max_stale_ms = get_duration(json, "max_stale_ms", NEVER);
	spec->ready_timeout_ms = get_duration(json_object_get(json, "ready"), "timeout_ms", 0);
	spec->shutdown_delay_ms = get_duration(json, "shutdown_delay_ms", 0);
	spec->restart_group_size = (size_t)json_get_int(json, "restart_group_size", 0);
	spec->restart_group = json_get_str(json, "restart_group");
	spec->restart_by_nomad = streq(json_get_str(json, "restart_by"), "nomad");
	spec->linger_ms =
		get_duration(json, "linger_ms", spec->restart_by_nomad ? RESTART_LINGER : 0);
	spec->labels = json_object_get(json, "labels");
	spec->kill_signal = (int)json_get_int(json, "kill_signal", SIGTERM);
	spec->env = decode_env(json);
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++)
		spec->auth[kind] =
			json_object_get(json_object_get(json, "auth"), provider_name(kind));
	if (decode_blocks(spec, err) < 0)
		return -1;
	spec->directory_mode =
		(spec->has_group ? 0750U : 0700U) | (has_other_readers(spec) ? 0011U : 0U);
	if (!spec->sandboxed)
		return 0;
	spec->parsed_bytes = (size_t)json_get_int(json, "parsed_bytes", 0);
	spec->weight = spec->parsed_bytes + weight_of_spec(spec);
	return check_weight(spec->weight, err);
}

static struct task_spec *decode(json_t *json, struct err *err)
{
	struct task_spec *spec = NEW(struct task_spec);

	spec->json = json_incref(json);
	if (decode_task(spec, err) == 0)
		return spec;
	task_spec_free(spec);
	return NULL;
}

static json_t *append_folded(json_t *array, json_t *value)
{
	json_t *folded = json_fold(value);

	json_array_append_new(array, folded);
	return folded;
}

/* The caller's JSON stays as it is. */
static void fold_blocks(struct task_spec *spec)
{
	AUTO_JSON json_t *whole = spec->json, *blocks = json_array(), *origins = json_array();

	for (size_t i = 0; i < spec->block_count; i++) {
		struct block_spec *block = &spec->blocks[i];

		block->json = append_folded(blocks, block->json);
		block->origin = append_folded(origins, block->origin);
	}
	spec->json = json_copy(whole);
	if (json_array_size(blocks))
		json_object_set(spec->json, "blocks", blocks);
	if (json_array_size(origins))
		json_object_set(spec->json, "origins", origins);
}

struct task_spec *task_spec_decode(json_t *json, struct err *err)
{
	struct task_spec *spec = decode(json, err);

	if (spec)
		fold_blocks(spec);
	return spec;
}

static int weigh_templates(const struct task_spec *spec, struct err *err)
{
	size_t bytes = 0;

	for (size_t i = 0; i < spec->block_count; i++) {
		const struct block_spec *block = &spec->blocks[i];
		struct template *template;

		if (!block->is_template)
			continue;
		template = parse_template(block->json, block->origin, true, bytes, err);
		if (!template)
			return -1;
		bytes += template_size(template);
		template_free(template);
	}
	if (bytes)
		json_object_set_new(spec->json, "parsed_bytes", json_integer((json_int_t)bytes));
	return check_weight(bytes + weight_of_spec(spec), err);
}

int task_spec_check(json_t *json, struct err *err)
{
	struct task_spec *spec = decode(json, err);
	int result = !spec ? -1 : spec->sandboxed ? weigh_templates(spec, err) : 0;

	task_spec_free(spec);
	return result;
}

bool task_spec_host_files(const struct task_spec *spec,
			  void (*found)(void *context, const char *path), void *context)
{
	bool computed = false;

	for (size_t i = 0; i < spec->block_count; i++)
		if (spec->blocks[i].template)
			computed |= template_host_files(spec->blocks[i].template, found, context);
	return computed;
}

bool block_spec_computes_variables(const struct block_spec *block)
{
	AUTO_JSON json_t *json = json_unfold(block->json);
	AUTO_JSON json_t *text = decode_bytes(json_object_get(json, "template"));
	CLEANUP(survey_free) struct survey survey = { 0 };

	if (!block->is_template)
		return block->sets_env && !block->env && !block->fields;
	if (text && block->sets_env && !block->variable)
		survey_make(&survey, json_string_value(text), json_string_length(text),
			    json_get_str(json, "left_delimiter"),
			    json_get_str(json, "right_delimiter"));
	return survey.computes_variables;
}

void task_spec_amend(struct task_spec *spec, json_t *members)
{
	json_object_update(spec->json, members);
	spec->name = json_get_str(spec->json, "name");
	spec->labels = json_object_get(spec->json, "labels");
}

static void free_block(struct block_spec *block)
{
	json_t *kept[] = { block->change.script, block->validate, block->places,  block->env,
			   block->fields,        block->base64,   block->defaults };

	for (size_t i = 0; i < ARRAY_LEN(kept); i++)
		json_decref(kept[i]);
	template_free(block->template);
	query_free(&block->query);
	free((char *)block->variable);
	free((char *)block->name);
}

void task_spec_free(struct task_spec *spec)
{
	if (!spec)
		return;
	for (size_t i = 0; i < spec->block_count; i++)
		free_block(&spec->blocks[i]);
	free(spec->blocks);
	json_decref(spec->env);
	json_decref(spec->json);
	free(spec);
}
