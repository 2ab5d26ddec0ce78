#include "fs/task/render_job.h"

#include "backend/base/limits.h"
#include "fs/task/fields.h"
#include "fs/task/weight.h"

#include <errno.h>
#include <string.h>

#define TIME_LIMIT (5 * SECOND)
/* A template that takes longer starts again, among those that have proved slow. */
#define FIRST_TIME_LIMIT 250
/* After this much processor time a job leaves its other blocks to the next, and so takes turns. */
#define TIME_SLICE 100
/* The same by the clock, since a renderer may lie about its processor time, or not run at all. */
#define LONGEST_TURN (2 * SECOND)

struct input *block_job_add_input(struct block_job *job, const struct query *query)
{
	struct input *input = NEW(struct input);

	query_copy(&input->query, query);
	*PUSH(job->inputs, job->input_count) = input;
	map_put_str(&job->inputs_by_key, query->key, input);
	return input;
}

void block_job_free(struct block_job *job)
{
	for (size_t i = 0; i < job->input_count; i++) {
		query_free(&job->inputs[i]->query);
		json_decref(job->inputs[i]->value);
		free(job->inputs[i]);
	}
	free(job->inputs);
	map_clear(&job->inputs_by_key, NULL);
	output_unref(job->previous);
	output_unref(job->output);
	free(job->error);
}

static bool spend(struct block_job *job, size_t weight)
{
	job->over_budget |= weight > job->whole->room;
	if (!job->over_budget)
		job->whole->room -= weight;
	return !job->over_budget;
}

static void weigh_values(struct block_job *job)
{
	for (size_t i = 0; i < job->known_count; i++) {
		struct input *input = job->inputs[i];

		if (!input->is_news)
			continue;
		input->value_weight = weight_of_json(input->value);
		if (!map_get_str(&job->whole->weighed, input->query.key) &&
		    spend(job, input->value_weight))
			map_put_str(&job->whole->weighed, input->query.key, job);
	}
}

static enum template_answer look_up(void *context, const struct query *query, json_t **value)
{
	struct block_job *job = context;
	struct input *input = map_get_str(&job->inputs_by_key, query->key);

	/* One more than the limit is enough to be refused by it. */
	if (!input && (job->input_count - job->known_count > LIMIT_SECRETS_PER_TASK ||
		       !spend(job, weight_of_use(query) + weight_of_secret(query))))
		return TEMPLATE_UNKNOWN;
	if (!input)
		input = block_job_add_input(job, query);
	input->asked = true;
	*value = input->value;
	if (input->missing)
		return input->value ? TEMPLATE_WITHDRAWN : TEMPLATE_MISSING;
	return input->value ? TEMPLATE_VALUE : TEMPLATE_UNKNOWN;
}

static void do_without_withdrawn(const struct block_job *job)
{
	for (size_t i = 0; i < job->input_count; i++)
		if (job->inputs[i]->missing)
			job->inputs[i]->lease = NULL;
}

static void discard_output(struct block_job *job)
{
	output_unref(job->output);
	job->output = NULL;
}

static void render_fields(struct block_job *job)
{
	json_t *value;
	enum template_answer answer = look_up(job, &job->spec->query, &value);
	struct err err;

	if (answer == TEMPLATE_UNKNOWN || (answer == TEMPLATE_MISSING && !job->spec->optional))
		return;
	if (answer == TEMPLATE_WITHDRAWN && job->spec->optional) {
		do_without_withdrawn(job);
		value = NULL;
	}
	job->output = output_new(clock_wall());
	if (fields_render(job->spec, value, job->output, &err) < 0)
		job->error = xstrdup(err.text);
}

static enum template_result run_template(struct render_job *render, struct block_job *job,
					 const struct template_input *input,
					 struct template_output *made, struct err *err)
{
	enum template_result result;

	if (!render->spec->sandboxed)
		return template_render(job->spec->template, input, made, err);
	if (!render->host->renderer) {
		err_set(err, "a sandbox's templates are run only by the daemon");
		return TEMPLATE_FAILED;
	}
	result = render->host->renderer->render(&render->rendering, job->spec, input, made, err);
	job->renderer_failed = err->code == ECHILD || err->code == ETIME;
	/* It may have died before it asked, which is no reason to give up a lease. */
	for (size_t i = 0; job->renderer_failed && i < job->known_count; i++)
		job->inputs[i]->asked = true;
	return result;
}

static void fill_output(struct block_job *job, const struct template_output *made)
{
	const struct block_spec *spec = job->spec;
	struct output *output = job->output;
	const char *problem = NULL;

	if (!made->unwritten)
		buf_add(output_add_file(output, xstrdup(spec->name)), made->text.data,
			made->text.len);
	if (spec->variable)
		problem = output_add_variable(&output->variables, spec->variable, &made->text);
	else
		buf_add(&output->variables, made->variables.data, made->variables.len);
	if (problem)
		job->error = xasprintf("%s: the file %s", spec->variable, problem);
	if (made->left_out[0])
		buf_printf(&output->left_out,
			   "%s: a name that comes from a secret may not steer programs; "
			   "to set it, write the name in the template",
			   made->left_out);
}

/* Returns whether the result depends on `wall`. */
static bool render_template_at(struct render_job *render, struct block_job *job, msec_t wall)
{
	const struct template_input input = {
		.lookup = look_up,
		.context = job,
		.provider = render->spec->provider,
		.env = render->spec->env,
		.wall_ms = wall,
		.time_limit_ms = render->job.slow ? TIME_LIMIT : FIRST_TIME_LIMIT,
		.cancelled = &render->job.cancelled,
	};
	struct template_output made = { 0 };
	struct err err = { 0 };
	enum template_result result = run_template(render, job, &input, &made, &err);

	render->was_slow |= err.code == ETIMEDOUT || err.code == ETIME;
	job->may_change = made.used_host || err.code == ETIMEDOUT;
	if (result == TEMPLATE_FAILED)
		job->error = xstrdup(err.text);
	if (result == TEMPLATE_RENDERED) {
		job->output = output_new(made.used_time ? wall : clock_wall());
		fill_output(job, &made);
		if (!made.used_withdrawn)
			do_without_withdrawn(job);
	}
	buf_free(&made.text);
	buf_free(&made.variables);
	return made.used_time;
}

/* First at the time of the shown output, so that the clock alone changes nothing. */
static void render_template(struct render_job *render, struct block_job *job)
{
	if (job->previous) {
		bool used_time = render_template_at(render, job, job->previous->rendered_at);

		if (!used_time || job->error || !job->output ||
		    output_equal(job->output, job->previous))
			return;
		discard_output(job);
	}
	render_template_at(render, job, clock_wall());
}

/* An environment that no program could be started with is no better than the last. */
static void count_output(struct render_job *render, struct block_job *job)
{
	size_t files = render->file_bytes - job->file_bytes + output_size(job->output);
	size_t variables =
		render->variable_bytes - job->variable_bytes + output_environment_size(job->output);

	if (render->spec->sandboxed && files > LIMIT_SANDBOX_OUTPUT_BYTES) {
		job->error = xasprintf("more files than the limit of %lu MiB for a sandboxed task",
				       LIMIT_SANDBOX_OUTPUT_BYTES / MIB);
	} else if (job->previous && render->variable_bytes <= LIMIT_ENVIRONMENT_BYTES &&
		   variables > LIMIT_ENVIRONMENT_BYTES) {
		job->error = xasprintf("the task's variables would take %zu KiB together, past the "
				       "limit of %lu KiB for an environment",
				       variables / 1024, LIMIT_ENVIRONMENT_BYTES / 1024);
	} else if (output_equal(job->output, job->previous) ||
		   spend(job, weight_of_output(job->output))) {
		render->file_bytes = files;
		render->variable_bytes = variables;
	}
	/* Another block may make room. */
	job->may_change |= job->error != NULL;
}

/* An output is shared only with those that were given the same secrets; with none, not at all. */
static struct digest scope_of(const struct block_job *job)
{
	AUTO_BUF struct buf keys = { 0 };

	for (size_t i = 0; i < job->input_count; i++) {
		const struct input *input = job->inputs[i];

		if (input->asked && input->value)
			buf_add(&keys, input->query.key, strlen(input->query.key) + 1);
	}
	return keys.len ? digest_bytes(NULL, keys.data, keys.len) : job->whole->salt;
}

static void render_block(struct render_job *render, struct block_job *job)
{
	job->whole = render;
	if (render->spec->sandboxed)
		weigh_values(job);
	if (job->over_budget)
		return;
	if (job->spec->is_template)
		render_template(render, job);
	else
		render_fields(job);
	if (job->output && !job->error) {
		struct digest scope = scope_of(job);

		output_seal(job->output, job->previous, &render->salt, &scope);
		count_output(render, job);
	}
	if (job->error || job->over_budget)
		discard_output(job);
}

static msec_t cpu_used(const struct render_job *render)
{
	return clock_thread_cpu() + render->rendering.cpu_ms;
}

void render_job_run(struct job *job)
{
	struct render_job *render = container_of(job, struct render_job, job);
	const struct task_host *host = render->host;
	msec_t slice_end = cpu_used(render) + TIME_SLICE, turn_end = clock_awake() + LONGEST_TURN;

	if (host->in_hand)
		host->in_hand(render->spec->name);
	render->rendering.spec = render->spec;
	while (render->rendered_count < render->block_count && !render->was_slow &&
	       !job->cancelled) {
		render_block(render, &render->blocks[render->rendered_count]);
		if (render->was_slow && !job->slow)
			break;
		render->rendered_count++;
		render->was_slow |= cpu_used(render) >= slice_end ||
				    (render->spec->sandboxed && clock_awake() >= turn_end);
	}
	if (render->rendering.process)
		host->renderer->end(&render->rendering);
	map_clear(&render->weighed, NULL);
	if (host->in_hand)
		host->in_hand(NULL);
}
