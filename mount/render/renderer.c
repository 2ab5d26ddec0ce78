#include "mount/render/renderer.h"

#include "backend/base/harden.h"
#include "fs/task/spec.h"
#include "fs/template/unicode.h"
#include "mount/config/config.h"
#include "mount/ipc/protocol.h"
#include "mount/render/confine.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>

#define LONGEST_SPEC_NAME 256
/* The worker is trusted here. */
#define ANY_SIZE RENDER_MEMORY_BYTES

struct renderer {
	struct channel *channel;
	msec_t cpu_reported;
	enum provider_kind provider;
	json_t *env;
	json_t *values; /* those that the template in progress was given */
};

void renderer_preload(void)
{
	config_preload();
	tzset();
	unicode_load();
}

static void put_last_answer(struct renderer *renderer, enum render_message type)
{
	msec_t cpu = clock_thread_cpu();
	struct rusage usage = { 0 };

	harden_lock_growth(NULL, 0);
	getrusage(RUSAGE_SELF, &usage);
	channel_put(renderer->channel, RENDER_USED);
	channel_put(renderer->channel, cpu - renderer->cpu_reported);
	channel_put(renderer->channel, usage.ru_maxrss);
	channel_put(renderer->channel, type);
	renderer->cpu_reported = cpu;
}

static bool read_sent_file(void *request, const char *name, struct buf *out)
{
	struct protocol_bytes data = protocol_find_file(request, name);

	buf_add(out, data.data, data.len);
	return data.data != NULL;
}

/* Points into `text`. */
static char **split_variables(char *text, size_t len)
{
	char **variables = NULL;
	size_t count = 0;

	for (size_t at = 0; at < len; at += strlen(text + at) + 1)
		if (strchr(text + at, '='))
			*PUSH(variables, count) = text + at;
	*PUSH(variables, count) = NULL;
	return variables;
}

static json_t *load_spec(const struct buf *fields, const char *uid_map, const char *gid_map,
			 json_t **files, struct err *err)
{
	struct protocol_message request = { .fields = { fields->data, fields->len } };
	struct protocol_bytes name = protocol_find(&request, TAG_SPEC_NAME);
	struct protocol_bytes text = protocol_find(&request, TAG_SPEC);
	struct protocol_bytes environment = protocol_find(&request, TAG_ENVIRONMENT);
	AUTO_FREE char *spec_name = xmemdup(name.data, MIN(name.len, LONGEST_SPEC_NAME));
	AUTO_FREE char *spec_text = xmemdup(text.data, text.len);
	AUTO_FREE char *variable_text = xmemdup(environment.data, environment.len);
	AUTO_FREE char **variables = split_variables(variable_text, environment.len);
	struct config_sandbox sandbox = {
		.name = *spec_name ? spec_name : "spec",
		.text = spec_text,
		.len = text.len,
		.environment = variables,
		.uid_map = uid_map,
		.gid_map = gid_map,
		.read = read_sent_file,
		.context = &request,
	};

	return config_load_sandboxed(&sandbox, files, err);
}

static char *get_id_map(struct channel *channel)
{
	return channel_get(channel, false, true) ? channel_get_text(channel, ANY_SIZE) : NULL;
}

static void put_needs(struct renderer *renderer, const json_t *files)
{
	const json_t *file;
	size_t index;

	put_last_answer(renderer, RENDER_NEEDS);
	channel_put(renderer->channel, (int64_t)json_array_size(files));
	json_array_foreach(files, index, file) {
		channel_put(renderer->channel, json_get_str(file, "login") != NULL);
		channel_put_text(renderer->channel, json_get_str(file, "name"));
	}
}

static void serve_parse(struct renderer *renderer)
{
	struct channel *channel = renderer->channel;
	AUTO_BUF struct buf fields = { 0 };
	AUTO_FREE char *uid_map = NULL, *gid_map = NULL;
	AUTO_JSON json_t *files = NULL, *task = NULL;
	struct err err;

	channel_get_bytes(channel, ANY_SIZE, &fields);
	uid_map = get_id_map(channel);
	gid_map = get_id_map(channel);
	harden_lock_growth(NULL, 0);
	task = load_spec(&fields, uid_map, gid_map, &files, &err);
	if (!task && err.code == ENOENT && json_array_size(files) > PROTOCOL_FILES)
		err_set(&err, "the spec names more than the limit of %d files", PROTOCOL_FILES);
	if (task) {
		put_last_answer(renderer, RENDER_SPEC);
		channel_put_json(channel, task);
	} else if (err.code == ENOENT) {
		put_needs(renderer, files);
	} else {
		put_last_answer(renderer, RENDER_REFUSED);
		channel_put_text(channel, err.text);
	}
}

static void take_task(struct renderer *renderer)
{
	struct channel *channel = renderer->channel;

	renderer->provider = (enum provider_kind)channel_get(channel, 0, PROVIDER_KINDS - 1);
	for (int64_t left = channel_get(channel, 0, ANY_SIZE); left && !channel->failed; left--) {
		AUTO_FREE char *name = channel_get_text(channel, ANY_SIZE);
		bool is_set = channel_get(channel, false, true);
		AUTO_BUF struct buf value = { 0 };

		channel_get_bytes(channel, ANY_SIZE, &value);
		json_object_set_new_nocheck(
			renderer->env, name,
			is_set ? json_stringn_nocheck(buf_str(&value), value.len) : json_null());
	}
}

static enum template_answer look_up(void *context, const struct query *query, json_t **value)
{
	struct renderer *renderer = context;
	struct channel *channel = renderer->channel;
	enum template_answer answer;
	const char *name;
	json_t *param;

	channel_put(channel, RENDER_QUERY);
	channel_put(channel, query->provider);
	channel_put(channel, query->kind);
	channel_put_text(channel, query->path);
	channel_put(channel, (int64_t)json_object_size(query->params));
	json_object_foreach(query->params, name, param) {
		channel_put_text(channel, name);
		channel_put_bytes(channel, json_string_value(param), json_string_length(param));
	}
	answer = (enum template_answer)channel_get(channel, TEMPLATE_VALUE, TEMPLATE_WITHDRAWN);
	*value = channel_get_json(channel, ANY_SIZE, NULL);
	json_array_append_new(renderer->values, *value);
	harden_lock_growth(NULL, 0);
	return channel->failed ? TEMPLATE_UNKNOWN : answer;
}

static void serve_template(struct renderer *renderer)
{
	struct channel *channel = renderer->channel;
	AUTO_JSON json_t *block = channel_get_json(channel, ANY_SIZE, NULL);
	AUTO_JSON json_t *origin = channel_get_json(channel, ANY_SIZE, NULL);
	struct template_input input = { .lookup = look_up,
					.context = renderer,
					.provider = renderer->provider,
					.env = renderer->env };
	enum template_result result = TEMPLATE_FAILED;
	struct template_output output = { 0 };
	struct template *template;
	struct err err = { 0 };

	input.wall_ms = channel_get(channel, INT64_MIN, INT64_MAX);
	input.time_limit_ms = channel_get(channel, 0, NEVER);
	template = task_spec_parse_template(block, origin, true, &err);
	if (template)
		result = template_render(template, &input, &output, &err);
	template_free(template);
	json_array_clear(renderer->values);

	put_last_answer(renderer, RENDER_OUTPUT);
	channel_put(channel, result);
	channel_put(channel, err.code == ETIMEDOUT);
	channel_put(channel, output.used_time);
	channel_put(channel, output.used_withdrawn);
	if (json_get_str(block, "written"))
		channel_put(channel, output.unwritten);
	channel_put_bytes(channel, output.text.data, output.text.len);
	channel_put_bytes(channel, output.variables.data, output.variables.len);
	channel_put_text(channel, result == TEMPLATE_FAILED ? err.text : output.left_out);
	buf_free(&output.text);
	buf_free(&output.variables);
}

void renderer_serve(struct channel *channel)
{
	struct renderer renderer = { .channel = channel,
				     .cpu_reported = clock_thread_cpu(),
				     .env = json_object(),
				     .values = json_array() };

	while (!channel->failed) {
		int64_t type = channel_get(channel, 0, RENDER_OUTPUT);

		if (type == RENDER_PARSE)
			serve_parse(&renderer);
		else if (type == RENDER_TASK)
			take_task(&renderer);
		else if (channel_expect(channel, type == RENDER_TEMPLATE))
			serve_template(&renderer);
	}
	json_decref(renderer.env);
	json_decref(renderer.values);
}
