/* A rejected output stays a draft, for as long as the last good one can stand in for it. */
#include "fs/task/internal.h"

/* What is left of the old lease, at most, when its successor is shown regardless; and is retried.
 */
#define FORCE_MARGIN (3 * SECOND / 2)
#define RETRY_MARGIN (10 * MINUTE)

/* A lease that is being renewed always has more than a quarter of its TTL left. */
static msec_t before_end(const struct block *block, msec_t margin)
{
	msec_t at = NEVER;

	for (size_t i = 0; i < block->use_count; i++) {
		const struct use *use = &block->uses[i];
		struct secret_view view = secret_view(use->secret);
		struct lease_view lease =
			use->shown ? lease_view(use->shown) : (struct lease_view){ 0 };

		if (!use->in_output || use->shown_missing)
			continue;
		if (lease.condemned || (view.rotates && view.lease != use->shown))
			return 0;
		if (use_end(use) < NEVER)
			at = msec_min(at, use_end(use) - msec_min(margin, lease.ttl_ms / 4));
	}
	return at;
}

msec_t block_good_until(const struct block *block)
{
	return before_end(block, FORCE_MARGIN);
}

bool block_draft_loses_secret(const struct block *block)
{
	for (size_t i = 0; i < block->use_count; i++) {
		const struct use *use = &block->uses[i];

		if (use->in_output && !use->shown_missing && use->asked && use->seen_missing)
			return true;
	}
	return false;
}

bool block_draft_is_forced(const struct block *block)
{
	return block_good_until(block) <= timer_now() || block_draft_loses_secret(block);
}

bool block_is_rejected(const struct block *block)
{
	return block->rejection && !block->rejection->lifted;
}

void rejection_add(struct task *task, struct block *block, struct output *output,
		   const struct digest *change, bool by_process, const char *cause)
{
	struct rejection *rejection;

	if (block->rejection && !output_equal(block->rejection->output, output))
		block_drop_rejection(block);
	if (!block->rejection) {
		block->rejection = NEW(struct rejection);
		block->rejection->output = output_ref(output);
		block->rejection->since = timer_now();
	}
	rejection = block->rejection;
	free(rejection->error);
	rejection->error = xasprintf("rejected: %s", cause);
	rejection->change = *change;
	rejection->by_process = by_process;
	rejection->lifted = false;
	task->unsaved = true;
	task_log(task, block, LOG_LEVEL_WARN, "%s", rejection->error);
	block->logged = SECRET_FAILED;
	change_emit(task, "rejected", block->spec->name, cause);
}

void rejection_lift(struct task *task, const struct block *with)
{
	if (with && !block_is_rejected(with))
		return;
	EACH_BLOCK(task, block)
		if (block->rejection &&
		    (!with || digest_equal(&block->rejection->change, &with->rejection->change)))
			block->rejection->lifted = true;
}

/* Any block of a change may have been at fault, so all are tried again when one is different. */
static void drop_if_outdated(struct task *task, struct block *block)
{
	struct rejection *rejection = block->rejection;

	if (!rejection || !block->draft || block->draft == rejection->output)
		return;
	if (output_equal(block->draft, rejection->output)) {
		output_unref(rejection->output);
		rejection->output = output_ref(block->draft);
		return;
	}
	rejection_lift(task, block);
	block_drop_rejection(block);
}

/* These lift one block alone: one with a lease need not wait for a bad value beside it. */
static msec_t lift_in_time(struct task *task, struct block *block)
{
	struct rejection *rejection = block->rejection;
	msec_t until = block_good_until(block);
	msec_t retry_at = msec_max(before_end(block, RETRY_MARGIN), (rejection->since + until) / 2);

	if (block_draft_is_forced(block)) {
		task_log(task, block, LOG_LEVEL_WARN,
			 "was rejected, but is published: its last good value ends");
		rejection->lifted = true;
	} else if (!rejection->retried_before_end && retry_at <= timer_now()) {
		rejection->lifted = rejection->retried_before_end = true;
	}
	if (rejection->lifted)
		return NEVER;
	return rejection->retried_before_end ? until : msec_min(until, retry_at);
}

msec_t rejection_review(struct task *task)
{
	msec_t next = NEVER;

	EACH_BLOCK(task, block)
		drop_if_outdated(task, block);
	EACH_BLOCK(task, block) {
		if (block->draft && block_is_rejected(block))
			next = msec_min(next, lift_in_time(task, block));
		block->hold = block->draft && block_is_rejected(block) ? HOLD_REJECTED : HOLD_NONE;
	}
	return next;
}
