/*
 * Renders blocks off the loop. A job sees a snapshot of the secrets that each block used last time;
 * what else it asks for is acquired afterwards, and the block is rendered again when that arrives.
 */
#include "backend/base/json_fold.h"
#include "backend/base/limits.h"
#include "fs/task/internal.h"
#include "fs/task/render_job.h"

/* By then the files that earlier changes replaced are gone. */
#define BUDGET_RETRY (10 * SECOND)

struct render {
	struct render_job work;
	struct task *task;     /* NULL once disowned, and then the spec is the job's */
	struct lease **leases; /* references for the inputs, which the job itself never touches */
	size_t lease_count;
	void (*rendered)(struct task *task);
};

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
		if (input->is_news)
			use->value_weight = input->value_weight;
		lease_assign(&use->seen, input->lease);
		block_ask_interval(block, use);
	}
	block_drop_idle_uses(block);
	return within_limit;
}

/* It lets go of all but the leases that its files hold, and asks again later. */
static void refuse(struct task *task, struct block *block)
{
	AUTO_FREE char *error = budget_refusal(task);

	for (size_t i = 0; i < block->use_count; i++) {
		struct use *use = &block->uses[i];

		use->asked = false;
		use->in_output &= use->shown && lease_view(use->shown).minted;
	}
	block_drop_idle_uses(block);
	block_set_error(task, block, error);
	block->over_budget = true;
	block->recheck_at = timer_now() + BUDGET_RETRY;
}

/* An upgrade restarts no task: what an earlier release made stays until its secrets change. */
static bool keeps_taken_over(const struct block *block, const struct block_job *job)
{
	for (size_t i = 0; i < block->use_count; i++)
		if (block->uses[i].seen != block->uses[i].shown)
			return false;
	return block->taken_over_at && !block->inherited && job->output && !job->may_change;
}

static void note_left_out(struct task *task, struct block *block, const char *what)
{
	if (what && !streq(what, block->left_out))
		task_log(task, block, LOG_LEVEL_WARN, "left out %s", what);
	free(block->left_out);
	block->left_out = xstrdup(what);
}

/* When to render a block again though no secret has changed, or 0. */
static msec_t recheck_time(const struct task *task, const struct block *block,
			   const struct block_job *job)
{
	msec_t now = timer_now();
	msec_t wait = block->spec->refresh_interval_ms ? block->spec->refresh_interval_ms
						       : task->spec->refresh_interval_ms;

	/* Waiting for as long as the trouble has lasted doubles the wait each time. */
	if (job->renderer_failed && block->trouble_since)
		wait = msec_min(wait, msec_max(now - block->trouble_since, SECOND));
	else if (!job->may_change && !job->renderer_failed)
		return 0;
	return now + (!block->output && now < task->starting_until ? SECOND : wait);
}

/* As with `safeLs`: no secret that it asked for is still to come, and yet it gave nothing. */
static bool waits_for_list(const struct block_job *job)
{
	for (size_t i = 0; i < job->input_count; i++)
		if (job->inputs[i]->asked && !job->inputs[i]->value && !job->inputs[i]->missing)
			return false;
	return !job->output && !job->error;
}

static void apply(struct task *task, struct block *block, struct block_job *job)
{
	block_drop_draft(block);
	if (job->over_budget) {
		refuse(task, block);
		return;
	}
	if (!waits_for_list(job))
		block->waiting_since = 0;
	else if (!block->waiting_since)
		block->waiting_since = timer_now();
	if (!apply_uses(task, block, job) && !job->error)
		job->error = xasprintf("more secrets than the limit of %d for a task",
				       LIMIT_SECRETS_PER_TASK);
	block->over_budget &= !job->output && !job->error;
	if (!block->over_budget)
		block_set_error(task, block, job->error);
	block->recheck_at = recheck_time(task, block, job);
	if (job->error || !job->output)
		return;
	note_left_out(task, block, job->output->left_out.data);
	block->draft = output_ref(keeps_taken_over(block, job) ? block->output : job->output);
}

static void release_leases(struct render *render)
{
	while (render->lease_count)
		lease_unref(render->leases[--render->lease_count]);
}

static void done(struct job *generic)
{
	struct render *render = container_of(generic, struct render, work.job);
	struct render_job *work = &render->work;
	struct task *task = render->task;

	for (size_t i = 0; task && i < work->block_count; i++) {
		struct block *block = &task->blocks[work->blocks[i].spec - task->spec->blocks];

		block->rendering = false;
		if (i < work->rendered_count && !generic->cancelled)
			apply(task, block, &work->blocks[i]);
		else
			block->must_render = true;
	}
	for (size_t i = 0; i < work->block_count; i++)
		block_job_free(&work->blocks[i]);
	release_leases(render);
	if (task) {
		task->renders_slowly = work->was_slow || (generic->cancelled && generic->slow);
		task->rendered_at = timer_now();
		task->render = NULL;
		budget_update(task);
		render->rendered(task);
	} else {
		task_spec_free(work->spec);
	}
	free(render->leases);
	free(work->blocks);
	free(render);
}

static const struct output *newest(const struct block *block)
{
	return block->draft ? block->draft : block->output;
}

static void snapshot(struct render *render, const struct block *block)
{
	struct block_job *job = PUSH(render->work.blocks, render->work.block_count);

	job->spec = block->spec;
	/* So that the clock alone does not have what was rejected tried again. */
	job->previous =
		output_ref(block_is_rejected(block) ? block->rejection->output : block->output);
	job->file_bytes = output_size(newest(block));
	job->variable_bytes = output_environment_size(newest(block));
	job->known_count = block->use_count;
	for (size_t i = 0; i < block->use_count; i++) {
		struct secret_view view = secret_view(block->uses[i].secret);
		struct input *input = block_job_add_input(job, view.query);

		input->missing = block_misses(block, &view);
		input->lease = view.lease;
		input->is_news = view.lease != block->uses[i].seen;
		if (view.lease) {
			input->value = json_unfold(lease_view(view.lease).value);
			*PUSH(render->leases, render->lease_count) = lease_ref(view.lease);
		}
	}
}

void render_start(struct task *task, void (*rendered)(struct task *task))
{
	struct render *render = NULL;
	struct render_job *work;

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
	work = &render->work;
	work->job = (struct job){ .run = render_job_run,
				  .done = done,
				  .slow = task->renders_slowly,
				  .sandboxed = task->spec->sandboxed };
	for (size_t i = 0; i < task->spec->block_count; i++) {
		work->file_bytes += output_size(newest(&task->blocks[i]));
		work->variable_bytes += output_environment_size(newest(&task->blocks[i]));
	}
	work->room = budget_room(task);
	work->spec = task->spec;
	work->host = task->host;
	work->salt = task->salt;
	render->task = task;
	render->rendered = rendered;
	task->render = render;
	task->host->compute(&work->job);
}

void render_cancel(struct task *task)
{
	if (task->render)
		job_cancel(&task->render->work.job);
}

void render_release_spec(struct task *task)
{
	render_cancel(task);
	if (task->render) {
		release_leases(task->render);
		task->render->task = NULL;
	} else {
		task_spec_free(task->spec);
	}
	task->render = NULL;
	task->spec = NULL;
}
