/* A block's claims on secrets, and its draft. */
#include "fs/task/internal.h"

void lease_assign(struct lease **slot, struct lease *lease)
{
	struct lease *old = *slot;

	*slot = lease ? lease_ref(lease) : NULL;
	if (old)
		lease_unref(old);
}

void block_ask_interval(const struct block *block, const struct use *use)
{
	secret_repeat_every(use->secret, use->asked ? block->spec->refresh_interval_ms : 0);
}

struct use *block_use(struct task *task, struct block *block, const struct query *query)
{
	struct secret *secret = secret_acquire(task->owner, query, block->spec->rotate_before_ms);
	struct use *use;

	if (!secret)
		return NULL;
	for (size_t i = 0; i < block->use_count; i++) {
		if (block->uses[i].secret == secret) {
			secret_release(secret);
			return &block->uses[i];
		}
	}
	use = PUSH(block->uses, block->use_count);
	use->secret = secret;
	return use;
}

void block_start(struct task *task, struct block *block)
{
	struct use *use;

	block->wanted = true;
	block->must_render = block->spec->is_template || block->output;
	if (block->spec->is_template)
		return;
	use = block_use(task, block, &block->spec->query);
	if (use)
		use->asked = true;
	else
		block->must_render = true;
}

void block_drop_idle_uses(struct block *block)
{
	size_t kept = 0;

	for (size_t i = 0; i < block->use_count; i++) {
		struct use *use = &block->uses[i];

		if (!use->asked)
			lease_assign(&use->seen, NULL);
		if (!use->in_output)
			lease_assign(&use->shown, NULL);
		if (use->asked || use->in_output)
			block->uses[kept++] = *use;
		else
			secret_release(use->secret);
	}
	block->use_count = kept;
}

/* What was taken over stays as it is, if its secret had gone already. */
bool block_misses(const struct block *block, const struct secret_view *view)
{
	if (!view->withdrawn)
		return view->state == SECRET_MISSING;
	return !block->taken_over_at || block->inherited ||
	       clock_to_wall(view->trouble_since) >= block->taken_over_at;
}

bool block_needs_render(const struct block *block)
{
	if (!block->wanted || block->frozen)
		return false;
	if (block->must_render)
		return true;
	if (block->recheck_at && block->recheck_at <= timer_now())
		return true;
	for (size_t i = 0; i < block->use_count; i++) {
		const struct use *use = &block->uses[i];
		struct secret_view view = secret_view(use->secret);
		bool missing = block_misses(block, &view);

		if (use->asked &&
		    (missing != use->seen_missing || (!missing && view.lease != use->seen)))
			return true;
	}
	return false;
}

bool block_awaits_answer(const struct block *block)
{
	for (size_t i = 0; i < block->use_count; i++) {
		struct secret_view view = secret_view(block->uses[i].secret);

		if (block->uses[i].asked && view.state == SECRET_PENDING && !view.error)
			return true;
	}
	return false;
}

void block_set_error(struct task *task, struct block *block, const char *error)
{
	if (streq(block->render_error, error))
		return;
	if (error)
		task_log(task, block, LOG_LEVEL_WARN, "%s", error);
	if (error && !block->logged)
		block->logged = SECRET_FAILED;
	if (error && !block->trouble_since)
		block->trouble_since = timer_now();
	free(block->render_error);
	block->render_error = xstrdup(error);
}

void block_drop_draft(struct block *block)
{
	output_unref(block->draft);
	block->draft = NULL;
	block->postponed = block->validated = false;
	block->hold = HOLD_NONE;
}

bool block_draft_differs(const struct block *block)
{
	return block->draft && !output_equal(block->draft, block->output);
}

bool block_draft_is_due(const struct block *block)
{
	return block->draft && !block->postponed && !block->hold;
}

void block_drop_rejection(struct block *block)
{
	if (!block->rejection)
		return;
	output_unref(block->rejection->output);
	free(block->rejection->error);
	free(block->rejection);
	block->rejection = NULL;
}

void block_drop_earlier(struct block *block)
{
	if (!block->earlier)
		return;
	block_clear(block->earlier);
	free(block->earlier);
	block->earlier = NULL;
}

void block_take_shown_uses(struct task *task, struct block *block, const struct block *from)
{
	for (size_t i = 0; i < block->use_count; i++)
		block->uses[i].in_output = false;
	for (size_t i = 0; i < from->use_count; i++) {
		const struct use *given = &from->uses[i];
		struct use *use = given->in_output
					  ? block_use(task, block, secret_view(given->secret).query)
					  : NULL;

		if (!use)
			continue;
		use->in_output = true;
		use->shown_missing = given->shown_missing;
		use->ended_by = given->ended_by;
		lease_assign(&use->shown, given->shown);
	}
	block_drop_idle_uses(block);
}

void block_drop_output(struct block *block)
{
	output_unref(block->output);
	block->output = NULL;
	block->frozen = block->inherited = false;
	block->taken_over_at = 0;
	for (size_t i = 0; i < block->use_count; i++)
		block->uses[i].in_output = false;
	block_drop_idle_uses(block);
}

bool block_accept_draft(struct block *block)
{
	bool differs = !output_equal(block->output, block->draft);

	output_unref(differs ? block->output : block->draft);
	if (differs)
		block->output = block->draft;
	if (differs || block->inherited)
		block->taken_over_at = 0;
	block->draft = NULL;
	block->trouble_since = 0;
	block->inherited = block->lost = block->validated = false;
	block->frozen = block->spec->once;
	for (size_t i = 0; i < block->use_count; i++) {
		block->uses[i].in_output = block->uses[i].asked;
		lease_assign(&block->uses[i].shown, block->uses[i].seen);
		block->uses[i].shown_missing = block->uses[i].seen_missing;
		block->uses[i].ended_by = 0;
	}
	block_drop_idle_uses(block);
	return differs;
}

void block_clear(struct block *block)
{
	for (size_t i = 0; i < block->use_count; i++)
		block->uses[i].asked = false;
	block_drop_output(block);
	block_drop_draft(block);
	block_drop_earlier(block);
	block_drop_rejection(block);
	free(block->uses);
	free(block->left_out);
	free(block->render_error);
	*block = (struct block){ .spec = block->spec };
}

void block_move_uses(struct block *block, struct block *to)
{
	for (size_t i = 0; i < block->use_count; i++)
		*PUSH(to->uses, to->use_count) = block->uses[i];
	block->use_count = 0;
	block_clear(block);
}

bool blocks_are_complete(const struct task *task)
{
	for (size_t i = 0; i < task->spec->block_count; i++)
		if (!task->blocks[i].spec->lazy && !task->blocks[i].output)
			return false;
	return true;
}
