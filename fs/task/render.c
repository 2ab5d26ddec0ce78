/*
 * Renders blocks off the loop. A job sees a snapshot of the secrets that each block used last time;
 * what else it asks for is acquired afterwards, and the block is rendered again when that arrives.
 */
#include "backend/base/limits.h"
#include "fs/task/fields.h"
#include "fs/task/internal.h"

#include <errno.h>

#define TIME_LIMIT (5 * SECOND)
/* After this much processor time a job leaves its other blocks to the next, and so takes turns. */
#define TIME_SLICE 100

struct input {
	struct query query;
	struct lease *lease;
	json_t *value;
	bool missing, asked;
};

struct block_job {
	const struct block_spec *spec;
	struct output *previous;
	size_t counted;        /* of the room, for what the block has now */
	struct input **inputs; /* those of the block's uses first, in their order */
	size_t input_count, known_count;
	struct map inputs_by_key;

	struct output *output;
	char *error;
	bool reads_host;
};

struct render {
	struct job job;
	struct task *task; /* NULL once disowned, and then the spec is the job's */
	struct task_spec *spec;
	void (*in_hand)(const char *name);
	struct digest salt;
	struct block_job *blocks;
	size_t block_count, rendered_count;
	size_t room; /* for the outputs of these blocks */
	bool was_slow;
	struct lease **leases; /* references for the inputs, which the job itself never touches */
	size_t lease_count;
};

static struct input *add_input(struct block_job *job, const struct query *query)
{
	struct input *input = NEW(struct input);

	query_copy(&input->query, query);
	*PUSH(job->inputs, job->input_count) = input;
	map_put_str(&job->inputs_by_key, query->key, input);
	return input;
}

static enum template_answer look_up(void *context, const struct query *query, json_t **value)
{
	struct block_job *job = context;
	struct input *input = map_get_str(&job->inputs_by_key, query->key);

	/* One more than the limit is enough to be refused by it. */
	if (!input && job->input_count - job->known_count > LIMIT_SECRETS_PER_TASK)
		return TEMPLATE_UNKNOWN;
	if (!input)
		input = add_input(job, query);
	input->asked = true;
	*value = input->value;
	return input->value ? TEMPLATE_VALUE : input->missing ? TEMPLATE_MISSING : TEMPLATE_UNKNOWN;
}

static void render_fields(struct block_job *job)
{
	json_t *value;
	enum template_answer answer = look_up(job, &job->spec->query, &value);
	struct err err;

	if (answer == TEMPLATE_UNKNOWN || (answer == TEMPLATE_MISSING && !job->spec->optional))
		return;
	job->output = output_new(clock_wall());
	if (fields_render(job->spec, value, job->output, &err) == 0)
		return;
	output_unref(job->output);
	job->output = NULL;
	job->error = xstrdup(err.text);
}

/* Returns whether the result depends on `wall`. */
static bool render_template_at(const struct render *render, struct block_job *job, msec_t wall)
{
	const struct template_input input = {
		.lookup = look_up,
		.context = job,
		.provider = render->spec->provider,
		.env = render->spec->env,
		.wall_ms = wall,
		.time_limit_ms = TIME_LIMIT,
	};
	struct template_output made = { 0 };
	struct err err = { 0 };
	enum template_result result = template_render(job->spec->template, &input, &made, &err);

	job->reads_host = made.used_host || err.code == ETIMEDOUT;
	if (result == TEMPLATE_FAILED)
		job->error = xstrdup(err.text);
	if (result == TEMPLATE_RENDERED) {
		job->output = output_new(made.used_time ? wall : clock_wall());
		buf_add(output_add_file(job->output, xstrdup(job->spec->name)), made.text.data,
			made.text.len);
		buf_add(&job->output->variables, made.variables.data, made.variables.len);
	}
	buf_free(&made.text);
	buf_free(&made.variables);
	return made.used_time;
}

/* First at the time of the shown output, so that the clock alone changes nothing. */
static void render_template(const struct render *render, struct block_job *job)
{
	if (job->previous) {
		bool used_time = render_template_at(render, job, job->previous->rendered_at);

		if (!used_time || !job->output || output_equal(job->output, job->previous))
			return;
		output_unref(job->output);
		job->output = NULL;
	}
	render_template_at(render, job, clock_wall());
}

static void take_room(struct render *render, size_t size)
{
	render->room -= size < render->room ? size : render->room;
}

static void render_block(struct render *render, struct block_job *job)
{
	render->room += job->counted;
	if (job->spec->template)
		render_template(render, job);
	else
		render_fields(job);
	if (output_size(job->output) > render->room) {
		output_unref(job->output);
		job->output = NULL;
		job->error = xasprintf("more files than the limit of %lu MiB for a sandboxed task",
				       LIMIT_SANDBOX_OUTPUT_BYTES / MIB);
	}
	if (job->output)
		output_seal(job->output, job->previous, &render->salt);
	take_room(render, output_size(job->output ? job->output : job->previous));
}

static void run(struct job *generic)
{
	struct render *render = container_of(generic, struct render, job);
	msec_t slice_end = clock_thread_cpu() + TIME_SLICE;

	if (render->in_hand)
		render->in_hand(render->spec->name);
	while (render->rendered_count < render->block_count && !render->was_slow) {
		render_block(render, &render->blocks[render->rendered_count++]);
		render->was_slow = clock_thread_cpu() >= slice_end;
	}
	if (render->in_hand)
		render->in_hand(NULL);
}

/* Returns false past the limit on secrets. */
static bool apply_uses(struct task *task, struct block *block, const struct block_job *job)
{
	bool within_limit = job->input_count - job->known_count <= LIMIT_SECRETS_PER_TASK;

	for (size_t i = 0; i < job->input_count; i++) {
		const struct input *input = job->inputs[i];
		struct use *use = NULL;

		if (i < job->known_count)
			use = &block->uses[i];
		else if (within_limit)
			use = block_use(task, block, &input->query);
		if (!use) {
			within_limit = false;
			break;
		}
		use->asked = input->asked;
		use->seen_missing = input->missing;
		lease_assign(&use->seen, input->lease);
	}
	block_drop_idle_uses(block);
	return within_limit;
}

static void apply(struct task *task, struct block_job *job)
{
	struct block *block = &task->blocks[job->spec - task->spec->blocks];
	bool starting = !block->output && timer_now() < task->starting_until;

	if (!apply_uses(task, block, job) && !job->error)
		job->error = xasprintf("more secrets than the limit of %d for a task",
				       LIMIT_SECRETS_PER_TASK);
	block_set_error(task, block, job->error);
	block->reads_host = job->reads_host;
	block->recheck_at = timer_now() + (starting ? SECOND : task->spec->refresh_interval_ms);
	block->rendering = block->held_back = false;
	output_unref(block->draft);
	block->draft = job->error ? NULL : output_ref(job->output);
}

static void postpone(struct task *task, const struct block_job *job)
{
	struct block *block = &task->blocks[job->spec - task->spec->blocks];

	block->rendering = false;
	block->must_render = true;
}

static void release_leases(struct render *render)
{
	while (render->lease_count)
		lease_unref(render->leases[--render->lease_count]);
}

static void free_block_job(struct block_job *job)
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

static void done(struct job *generic)
{
	struct render *render = container_of(generic, struct render, job);
	struct task *task = render->task;

	for (size_t i = 0; i < render->block_count; i++) {
		if (task && i < render->rendered_count)
			apply(task, &render->blocks[i]);
		else if (task)
			postpone(task, &render->blocks[i]);
		free_block_job(&render->blocks[i]);
	}
	release_leases(render);
	if (task) {
		task->renders_slowly = render->was_slow;
		task->rendered_at = timer_now();
		task->render = NULL;
		task_wake(task);
	} else {
		task_spec_free(render->spec);
	}
	free(render->leases);
	free(render->blocks);
	free(render);
}

static size_t size_of(const struct block *block)
{
	return output_size(block->draft ? block->draft : block->output);
}

static void snapshot(struct render *render, const struct block *block)
{
	struct block_job *job = PUSH(render->blocks, render->block_count);

	job->spec = block->spec;
	job->previous = output_ref(block->output);
	job->counted = size_of(block);
	job->known_count = block->use_count;
	for (size_t i = 0; i < block->use_count; i++) {
		struct secret_view view = secret_view(block->uses[i].secret);
		struct input *input = add_input(job, view.query);

		input->missing = view.state == SECRET_MISSING;
		input->lease = view.lease;
		if (view.lease) {
			input->value = json_incref(lease_view(view.lease).value);
			*PUSH(render->leases, render->lease_count) = lease_ref(view.lease);
		}
	}
}

void render_start(struct task *task)
{
	struct render *render = NULL;

	for (size_t i = 0; i < task->spec->block_count; i++) {
		if (!block_needs_render(&task->blocks[i]))
			continue;
		if (!render)
			render = NEW(struct render);
		snapshot(render, &task->blocks[i]);
		task->blocks[i].must_render = false;
		task->blocks[i].rendering = true;
	}
	if (!render)
		return;
	render->job = (struct job){ .run = run, .done = done, .heavy = task->renders_slowly };
	render->room = task->spec->sandboxed ? LIMIT_SANDBOX_OUTPUT_BYTES : SIZE_MAX / 2;
	for (size_t i = 0; i < task->spec->block_count; i++)
		take_room(render, size_of(&task->blocks[i]));
	render->task = task;
	render->spec = task->spec;
	render->in_hand = task->host->in_hand;
	render->salt = task->salt;
	task->render = render;
	task->host->compute(&render->job);
}

void render_release_spec(struct task *task)
{
	if (task->render) {
		release_leases(task->render);
		task->render->task = NULL;
	} else {
		task_spec_free(task->spec);
	}
	task->render = NULL;
	task->spec = NULL;
}
