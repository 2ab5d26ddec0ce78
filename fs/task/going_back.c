/* Takes a change back when the process that was started on it fails. */
#include "fs/task/internal.h"

void going_back_remember(struct task *task, struct block *block)
{
	struct block *earlier;

	if (block_draft_loses_secret(block)) {
		block_drop_earlier(block);
		return;
	}
	if (!task->spec->ready_timeout_ms || !block->output)
		return;
	earlier = NEW(struct block);
	*earlier = (struct block){ .spec = block->spec,
				   .output = output_ref(block->output),
				   .inherited = block->inherited,
				   .changed_in = block->changed_in,
				   .earlier = block->earlier };
	block_take_shown_uses(task, earlier, block);
	block->earlier = earlier;
}

/* What the block was when `notifier` last had a good process, if the failed one had another value
 * and that one is still alive. */
static const struct block *last_good(const struct task *task, const struct notifier *notifier,
				     const struct block *block)
{
	const struct generation *good = generation_find(task, change_mark(notifier, block));
	const struct block *earlier = block;

	if (!good || !good->holding || block->changed_in > notifier->failed)
		return NULL;
	while (earlier && earlier->changed_in > good->number)
		earlier = earlier->earlier;
	if (!earlier || output_equal(earlier->output, block->output))
		return NULL;
	return block_good_until(earlier) > timer_now() ? earlier : NULL;
}

/* The rejected output is the draft again, unless a later rendering has had its say. */
static void go_back(struct task *task, struct block *block, const struct block *good)
{
	struct output *rejected = block->output;

	if (!block->draft && !block->render_error && !block->inherited &&
	    !block_needs_render(block)) {
		block->draft = output_ref(rejected);
		block->validated = true;
	}
	block->output = output_restamp(good->output, rejected, &task->salt);
	block->inherited = good->inherited;
	block->frozen = false;
	block_take_shown_uses(task, block, good);
	output_unref(rejected);
	change_note(task, block, true);
}

static bool take_back(struct task *task, const struct notifier *notifier)
{
	struct digest change = digest_random();
	bool any = false;

	EACH_BLOCK(task, block) {
		const struct block *good = last_good(task, notifier, block);

		if (!good)
			continue;
		rejection_add(task, block, block->output, &change, true, notifier->error);
		go_back(task, block, good);
		task->went_back = any = true;
	}
	return any;
}

/* The last good value has failed as well, so the rejected one may not have been at fault. */
static void retry_rejected(struct task *task, struct notifier *notifier)
{
	EACH_BLOCK(task, block) {
		struct rejection *rejection = block->rejection;

		if (!block_is_rejected(block) || !rejection->by_process ||
		    rejection->retried_after_failure)
			continue;
		rejection->lifted = rejection->retried_after_failure = true;
		block->validated = output_equal(block->draft, rejection->output);
		/* So that there is a way back from it. */
		if (!notifier->acted)
			notifier->acted = notifier->told = notifier->failed;
	}
}

bool going_back_judge(struct task *task)
{
	struct notifier *notifier;
	bool judged = false;

	TAILQ_FOREACH(notifier, &task->notifiers, link) {
		if ((notifier->failure != FAILURE_EXIT && notifier->failure != FAILURE_READY) ||
		    notifier->failed <= notifier->judged)
			continue;
		if (!take_back(task, notifier))
			retry_rejected(task, notifier);
		notifier->judged = notifier->failed;
		task->answers++;
		task->unsaved = judged = true;
	}
	return judged;
}

/* A script that keeps failing must not keep an old lease alive. */
static bool may_return_to(const struct notifier *notifier, uint64_t number)
{
	bool is_stuck = notifier->failure == FAILURE_SCRIPT || notifier->failure == FAILURE_SIGNAL;

	return notifier->flags & REPORT_RESTARTS && (notifier->line || notifier->away_until) &&
	       (notifier->acted == number || (notifier->told == number && !is_stuck));
}

static bool is_needed(const struct task *task, uint64_t number)
{
	const struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		if (may_return_to(notifier, number))
			return task->spec->ready_timeout_ms;
	return false;
}

static bool has_generation_within(const struct task *task, uint64_t from, uint64_t until)
{
	const struct generation *generation;

	TAILQ_FOREACH(generation, &task->generations, link)
		if (generation->number >= from && generation->number < until)
			return true;
	return false;
}

static void prune(const struct task *task, struct block *block)
{
	while (block->earlier) {
		struct block *earlier = block->earlier, *rest = earlier->earlier;

		if (has_generation_within(task, earlier->changed_in, block->changed_in)) {
			block = earlier;
			continue;
		}
		earlier->earlier = NULL;
		block_drop_earlier(block);
		block->earlier = rest;
	}
}

void going_back_review(struct task *task)
{
	struct generation *generation;

	TAILQ_FOREACH(generation, &task->generations, link)
		generation_keep(generation, is_needed(task, generation->number));
	EACH_BLOCK(task, block)
		prune(task, block);
}
