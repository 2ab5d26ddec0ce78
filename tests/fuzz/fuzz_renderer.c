/* A renderer's answers, as the worker reads them: to a spec, and to a template. */
#include "mount/register/spec.h"
#include "mount/render/templates.h"

#include <string.h>

static void check_block(const struct block_spec *block)
{
	if (block->template || block->uid != 1234 || block->gid != 1234 || block->mode & ~0777U ||
	    task_spec_path_problem(block->name) ||
	    (!block->is_template && block->query.provider == PROVIDER_LOCAL))
		abort();
}

static void receive_spec(const void *data, size_t size)
{
	static char name[] = "7.9", map[] = "0 1234 1\n";
	const struct sandbox_caller caller = { name, 1234, 1234, map, map };
	struct render_process process = { .channel.fd = -1 };
	AUTO_BUF struct buf needs = { 0 };
	struct task_spec *spec;
	struct err err;

	buf_add(&process.channel.in, data, size);
	spec = sandbox_spec_receive(&process, &caller, &needs, &err);
	channel_free(&process.channel);
	if (!spec)
		return;
	if (!spec->sandboxed || spec->uid != 1234 || spec->gid != 1234 || spec->labels ||
	    json_object_get(spec->json, "proven") || !streq(strchr(spec->name, '@'), "@7.9") ||
	    spec->provider == PROVIDER_LOCAL || spec->auth[PROVIDER_LOCAL])
		abort();
	for (size_t i = 0; i < PROVIDER_KINDS; i++)
		if (spec->auth[i] && (!json_get_str(spec->auth[i], "value") ||
				      json_object_get(spec->auth[i], "file")))
			abort();
	for (size_t i = 0; i < spec->block_count; i++)
		check_block(&spec->blocks[i]);
	task_spec_free(spec);
}

static enum template_answer look_up(void *context UNUSED, const struct query *query, json_t **value)
{
	if (query->provider == PROVIDER_LOCAL || query->kind == QUERY_TOKEN)
		abort();
	*value = json_true();
	return TEMPLATE_VALUE;
}

static void receive_output(const void *data, size_t size)
{
	struct task_rendering rendering = { &(struct task_spec){ .name = "t" },
					    NEW(struct render_process), 0 };
	struct template_input input = { .lookup = look_up, .provider = PROVIDER_VAULT };
	struct template_output output = { 0 };
	AUTO_BUF struct buf env_file = { 0 };
	struct err err;

	rendering.process->channel.fd = -1;
	buf_add(&rendering.process->channel.in, data, size);
	if (render_templates.render(&rendering, &(struct block_spec){ .sets_env = true }, &input,
				    &output, &err) == TEMPLATE_RENDERED)
		task_write_env_file(&output.variables, &env_file);
	render_templates.end(&rendering);
	buf_free(&output.text);
	buf_free(&output.variables);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct channel framed = { .fd = -1 };

	receive_output(data, size);
	receive_spec(data, size);
	/* Mutations seldom keep a length right, so the bytes also go in as a spec's JSON. */
	channel_put(&framed, RENDER_SPEC);
	channel_put_bytes(&framed, data, size);
	receive_spec(framed.out.data, framed.out.len);
	channel_free(&framed);
	return 0;
}
