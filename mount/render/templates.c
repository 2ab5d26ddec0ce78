#include "mount/render/templates.h"

#include "backend/base/limits.h"
#include "backend/base/text.h"
#include "backend/provider/table.h"
#include "mount/render/client.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* What a parameter costs beyond its bytes. */
#define PARAMETER_BYTES 16

static void put_task(struct channel *channel, const struct task_spec *spec)
{
	const char *name;
	json_t *value;

	channel_put(channel, RENDER_TASK);
	channel_put(channel, spec->provider);
	channel_put(channel, (int64_t)json_object_size(spec->env));
	json_object_foreach(spec->env, name, value) {
		channel_put_text(channel, name);
		channel_put(channel, json_is_string(value));
		channel_put_bytes(channel, json_string_value(value), json_string_length(value));
	}
}

static json_t *get_params(struct channel *channel)
{
	size_t room = LIMIT_SANDBOX_RENDERING_BYTES;
	int64_t count = channel_get(channel, 0, (int64_t)(room / PARAMETER_BYTES));
	json_t *params = json_object();

	for (room -= (size_t)count * PARAMETER_BYTES; count && !channel->failed; count--) {
		AUTO_FREE char *name = channel_get_text(channel, room);
		AUTO_BUF struct buf value = { 0 };

		room -= strlen(name);
		channel_get_bytes(channel, room, &value);
		room -= value.len;
		/* jansson refuses what is not UTF-8. */
		channel_expect(channel,
			       json_object_set_new(params, name,
						   json_stringn(buf_str(&value), value.len)) == 0);
	}
	return params;
}

/* Only what a template function could have asked: never the login's token, for one. */
static void answer_query(struct channel *channel, const struct template_input *input)
{
	enum provider_kind provider =
		(enum provider_kind)channel_get(channel, 0, PROVIDER_KINDS - 1);
	enum query_kind kind = (enum query_kind)channel_get(channel, QUERY_READ, QUERY_WRITE);
	AUTO_FREE char *path = channel_get_text(channel, LIMIT_SECRET_PATH_BYTES);
	AUTO_JSON json_t *params = get_params(channel);
	bool may_ask = provider_type(provider)->logins &&
		       (kind != QUERY_WRITE || provider == input->provider);
	AUTO_QUERY struct query query = { 0 };
	enum template_answer answer;
	json_t *value = NULL;

	query_init(&query, provider, kind, path, params);
	if (!channel_expect(channel, may_ask && text_is_utf8(path, strlen(path))))
		return;
	answer = input->lookup(input->context, &query, &value);
	channel_put(channel, answer);
	channel_put_json(channel, value);
}

static bool are_variables(const struct buf *variables)
{
	const char *at = NULL;

	if (variables->len && variables->data[variables->len - 1])
		return false;
	while ((at = output_next_variable(variables, at))) {
		size_t name_len = strcspn(at, "=");

		if (!at[name_len] || !template_is_variable_name(at, name_len) ||
		    strlen(at) >= LIMIT_VARIABLE_BYTES)
			return false;
	}
	return true;
}

static enum template_result get_output(struct channel *channel, const struct block_spec *block,
				       struct template_output *output, struct err *err)
{
	int64_t result = channel_get(channel, TEMPLATE_RENDERED, TEMPLATE_FAILED);
	bool timed_out = channel_get(channel, false, result == TEMPLATE_FAILED);
	size_t most = result == TEMPLATE_RENDERED ? LIMIT_FILE_BYTES : 0;
	AUTO_FREE char *note = NULL;

	output->used_time = channel_get(channel, false, true);
	output->used_withdrawn = channel_get(channel, false, true);
	output->unwritten = block->is_written && channel_get(channel, false, true);
	channel_get_bytes(channel, most, &output->text);
	/* A byte that is not UTF-8 may become the three of U+FFFD. */
	channel_get_bytes(channel, block->sets_env ? 3 * most : 0, &output->variables);
	channel_expect(channel, are_variables(&output->variables));
	note = channel_get_text(channel, sizeof(err->text));
	if (result == TEMPLATE_FAILED)
		err_code(err, timed_out ? ETIMEDOUT : 0, "%s", note);
	else
		snprintf(output->left_out, sizeof(output->left_out), "%s", note);
	return (enum template_result)result;
}

static void end(struct task_rendering *rendering)
{
	if (rendering->process)
		render_process_end(rendering->process, rendering->spec->name);
	free(rendering->process);
	rendering->process = NULL;
}

static enum template_result render(struct task_rendering *rendering, const struct block_spec *block,
				   const struct template_input *input,
				   struct template_output *output, struct err *err)
{
	struct render_process *process = rendering->process;
	enum template_result result;
	enum render_message type;
	struct channel *channel;

	if (!process) {
		process = rendering->process = NEW(struct render_process);
		render_process_start(process, input->cancelled);
		put_task(&process->channel, rendering->spec);
	}
	channel = &process->channel;
	/* The renderer keeps the time limit itself, and counts neither parsing nor lookups. */
	channel->deadline = clock_awake() + 2 * input->time_limit_ms;
	channel_put(channel, RENDER_TEMPLATE);
	channel_put_json(channel, block->json);
	channel_put_json(channel, block->origin);
	channel_put(channel, input->wall_ms);
	channel_put(channel, input->time_limit_ms);
	rendering->cpu_ms -= process->cpu_ms;
	while ((type = render_process_next(process)) == RENDER_QUERY)
		answer_query(channel, input);
	rendering->cpu_ms += process->cpu_ms;
	channel_expect(channel, type == RENDER_OUTPUT);
	result = get_output(channel, block, output, err);
	if (!channel->failed)
		return result;
	*err = channel->err;
	end(rendering);
	return TEMPLATE_FAILED;
}

const struct task_renderer render_templates = { render, end };
