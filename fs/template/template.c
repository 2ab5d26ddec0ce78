#include "fs/template/env_file.h"
#include "fs/template/eval.h"

static const char *keep(struct pool *pool, const char *text)
{
	return text ? pool_copy(pool, text, str_of(text).len) : NULL;
}

struct template *template_parse(const char *text, size_t len,
				const struct template_options *options, struct err *err)
{
	struct template *template = NEW(struct template);
	struct pool *pool = &template->pool;

	template->options = *options;
	template->options.origin.file = keep(pool, options->origin.file);
	template->options.left_delimiter = keep(pool, options->left_delimiter);
	template->options.right_delimiter = keep(pool, options->right_delimiter);
	if (len > LIMIT_CONFIG_BYTES) {
		err_set(err, "the template is larger than the limit of %lu MiB",
			LIMIT_CONFIG_BYTES / MIB);
		template_locate(template, 0, err);
	} else {
		template->source = (struct str){ pool_copy(pool, text, len), len };
		if (template_build_tree(template, err) == 0)
			return template;
	}
	template_free(template);
	return NULL;
}

void template_free(struct template *template)
{
	if (template)
		pool_free(&template->pool);
	free(template);
}

size_t template_size(const struct template *template)
{
	return template ? sizeof(*template) + template->pool.size : 0;
}

bool template_host_files(const struct template *template,
			 void (*found)(void *context, const char *path), void *context)
{
	for (const struct literal_path *at = template->literal_paths; at; at = at->next)
		if (*at->path)
			found(context, at->path);
	return template->computed_paths > 0;
}

enum template_result template_render(const struct template *template,
				     const struct template_input *input,
				     struct template_output *output, struct err *err)
{
	CLEANUP(run_free)
	struct run run = {
		.template = template,
		.input = input,
		.output = output,
		.err = err,
		.memory_limit = template->options.sandboxed ? LIMIT_SANDBOX_RENDERING_BYTES
							    : LIMIT_TEMPLATE_MEMORY,
		.deadline = input->time_limit_ms > 0 ? clock_now() + input->time_limit_ms : NEVER,
	};

	eval_template(&run, &template->main, value_nil());
	if (template->options.env && !run.failed && !run.incomplete)
		env_file_parse(&run);
	if (!run.failed && !run.incomplete)
		return TEMPLATE_RENDERED;
	buf_free(&output->text);
	buf_free(&output->variables);
	return run.failed ? TEMPLATE_FAILED : TEMPLATE_INCOMPLETE;
}
