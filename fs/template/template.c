#include "fs/template/env_file.h"
#include "fs/template/eval.h"

#define PLAN_TIME_LIMIT (5 * SECOND)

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
	template->options.written = keep(pool, options->written);
	json_incref(options->writes);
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
	if (!template)
		return;
	json_decref(template->options.writes);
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

static struct run start_run(const struct template *template, const struct template_input *input,
			    struct template_output *output, struct err *err)
{
	return (struct run){
		.template = template,
		.input = input,
		.output = output,
		.err = err,
		.memory_limit = template->options.sandboxed ? LIMIT_SANDBOX_RENDERING_BYTES
							    : LIMIT_TEMPLATE_MEMORY,
		.deadline = input->time_limit_ms > 0 ? clock_now() + input->time_limit_ms : NEVER,
	};
}

static enum template_answer know_nothing(void *context UNUSED, const struct query *query UNUSED,
					 json_t **value)
{
	*value = NULL;
	return TEMPLATE_UNKNOWN;
}

json_t *template_plan_writes(const struct template *template, json_t *env, struct err *err)
{
	const struct template_input input = { .lookup = know_nothing,
					      .provider = PROVIDER_VAULT,
					      .env = env,
					      .time_limit_ms = PLAN_TIME_LIMIT };
	struct template_output output = { 0 };
	AUTO_JSON json_t *plan = json_array();
	struct err last;
	CLEANUP(run_free) struct run run = start_run(template, &input, &output, &last);

	run.plan = plan;
	run.explores = true;
	eval_template(&run, &template->main, value_nil());
	buf_free(&output.text);
	if (!run.plan_failed)
		return json_incref(plan);
	*err = last;
	return NULL;
}

/* Every rendering makes all the files, so that what fails one of them fails them all. */
static void take_written(struct run *run)
{
	const struct template_options *options = &run->template->options;
	struct template_output *output = run->output;

	output->unwritten = options->written;
	for (size_t i = 0; run->written && i < json_array_size(options->writes); i++) {
		const char *path =
			json_string_value(json_array_get(json_array_get(options->writes, i), 0));
		const struct written *file = &run->written[i];

		if (file->unplanned) {
			run->at = file->unplanned;
			run_fail(run,
				 "writeToFile: a secret may not choose a file's owner or mode; "
				 "give the same in each call for %s",
				 path);
		} else if (file->is_written && streq(path, options->written)) {
			buf_truncate(&output->text, 0);
			buf_add(&output->text, file->bytes.data, file->bytes.len);
			output->unwritten = false;
		}
	}
}

enum template_result template_render(const struct template *template,
				     const struct template_input *input,
				     struct template_output *output, struct err *err)
{
	CLEANUP(run_free) struct run run = start_run(template, input, output, err);

	eval_template(&run, &template->main, value_nil());
	if (!run.failed && !run.incomplete)
		take_written(&run);
	if (template->options.env && !run.failed && !run.incomplete)
		env_file_parse(&run);
	if (!run.failed && !run.incomplete)
		return TEMPLATE_RENDERED;
	buf_free(&output->text);
	buf_free(&output->variables);
	return run.failed ? TEMPLATE_FAILED : TEMPLATE_INCOMPLETE;
}
