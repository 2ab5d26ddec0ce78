/* Has a notifier validate the drafts, as the generation that they would make, before they do. */
#include "fs/task/internal.h"

#include <string.h>

/* Beyond the commands' timeouts, for the notifier to answer. */
#define PATIENCE (5 * SECOND)
/* How long first values wait for a notifier that is known to be on its way. */
#define ARRIVAL (3 * SECOND)
#define SOON 10

static bool may_be_held(const struct block *block)
{
	return !block->hold && block_draft_differs(block) && !block_draft_is_forced(block);
}

bool candidate_checks(const struct block *block)
{
	return block->spec->validate && !block->validated && !block->postponed &&
	       may_be_held(block);
}

const struct output *candidate_output(const struct block *block)
{
	return block_draft_is_due(block) ? block->draft : block->output;
}

const char *task_candidate(const struct task *task)
{
	return task->candidate.name;
}

static bool is_noted(struct map *news, const void *source, bool add)
{
	bool noted = map_get(news, &source, sizeof(source)) != NULL;

	if (add)
		map_put(news, &source, sizeof(source), news);
	return noted;
}

/*
 * With `add`, notes the secrets that are new in its draft, and a template that makes several files.
 * Says whether one of them was noted.
 */
static bool shares_news(const struct block *block, struct map *news, bool add)
{
	bool shares = block->spec->writer && is_noted(news, block->spec->writer, add);

	for (size_t i = 0; i < block->use_count; i++) {
		const struct use *use = &block->uses[i];

		if (use->asked && use->seen != use->shown)
			shares |= is_noted(news, use->secret, add);
	}
	return shares;
}

/* A key goes with its certificate: marks the blocks that the same news has changed as the marked.
 */
static void mark_related(struct task *task)
{
	struct map news = { 0 };

	EACH_BLOCK(task, block)
		if (block->marked)
			shares_news(block, &news, true);
	for (bool spreading = news.count > 0; spreading;) {
		spreading = false;
		EACH_BLOCK(task, block)
			if (!block->marked && shares_news(block, &news, false) &&
			    may_be_held(block))
				block->marked = spreading = shares_news(block, &news, true);
	}
	map_clear(&news, NULL);
}

/* Marks `first` and what is related to it. Says whether that leaves others to be checked. */
static bool mark_from(struct task *task, const struct block *first)
{
	EACH_BLOCK(task, block)
		block->marked = block == first;
	mark_related(task);
	EACH_BLOCK(task, block)
		if (!block->marked && candidate_checks(block))
			return true;
	return false;
}

static void hold_marked(struct task *task, enum hold hold)
{
	mark_related(task);
	EACH_BLOCK(task, block) {
		if (!block->marked)
			continue;
		block->hold = hold;
		if (hold == HOLD_UNCHECKED && !block->trouble_since)
			block->trouble_since = timer_now();
	}
}

static const struct block *first_to_check(const struct task *task)
{
	EACH_BLOCK(task, block)
		if (candidate_checks(block))
			return block;
	return NULL;
}

static bool has_every_value(const struct task *task)
{
	EACH_BLOCK(task, block)
		if (!block->spec->lazy && !block->output && !block->draft)
			return false;
	return true;
}

/* When a block that has news for its readers can first wait no longer. */
static msec_t haste_at(const struct task *task)
{
	msec_t at = NEVER;

	EACH_BLOCK(task, block) {
		if (block->lost && task->must_publish)
			return 0;
		if ((block_draft_differs(block) && !block->postponed) ||
		    (block_needs_render(block) && !task->set_aside))
			at = msec_min(at, block_good_until(block));
	}
	return at;
}

static msec_t hold_without_notifier(struct task *task)
{
	msec_t until = task->opened_at + ARRIVAL, next = NEVER;
	bool is_expected =
		(task->spec->sandboxed || task->host->runs_notifier) && timer_now() < until;

	EACH_BLOCK(task, block) {
		block->validated |= block->draft && !block->output && !is_expected;
		block->marked = candidate_checks(block);
	}
	hold_marked(task, HOLD_UNCHECKED);
	EACH_BLOCK(task, block)
		if (block->hold == HOLD_UNCHECKED)
			next = msec_min(next, block_good_until(block));
	return is_expected ? msec_min(next, until) : next;
}

msec_t candidate_hold(struct task *task, bool in_haste)
{
	const struct block *first;

	if (!task->spec->validates)
		return NEVER;
	in_haste |= haste_at(task) <= timer_now();
	EACH_BLOCK(task, block)
		block->postponed = false;
	first = first_to_check(task);
	task->candidate.one_by_one &= first != NULL;
	if (!first)
		return NEVER;
	if (!notifiers_are_present(task) || task->candidate.unanswered)
		return hold_without_notifier(task);
	if (task->candidate.one_by_one)
		mark_from(task, first);
	/* A first value would be judged without the files that it names. */
	EACH_BLOCK(task, block)
		block->marked = candidate_checks(block) &&
				(in_haste || (task->candidate.one_by_one && !block->marked) ||
				 (!block->output && !task->was_whole && !has_every_value(task)));
	hold_marked(task, HOLD_BRIEFLY);
	return in_haste ? timer_now() + SOON : NEVER;
}

bool candidate_offer(struct task *task)
{
	struct candidate *candidate = &task->candidate;

	if (!first_to_check(task))
		return false;
	candidate->name = xasprintf(TASK_CANDIDATE_PREFIX "%s", digest_random().hex);
	candidate->answered = false;
	candidate->deadline = timer_now() + PATIENCE;
	EACH_BLOCK(task, block)
		if (candidate_checks(block))
			candidate->deadline += msec_max(
				msec_min(json_get_int(block->spec->validate, "timeout_ms", 0), DAY),
				0);
	task->answers++;
	return true;
}

void candidate_withdraw(struct task *task)
{
	task->answers += task->candidate.name != NULL;
	free(task->candidate.name);
	task->candidate.name = NULL;
}

void candidate_take_report(struct task *task, const struct report *report)
{
	struct candidate *candidate = &task->candidate;
	const struct block *culprit = map_get_str(&task->blocks_by_name, report->verdict.block);

	if (candidate->unanswered)
		task_wake(task);
	candidate->unanswered = false;
	if (!streq(candidate->name, report->candidate) || candidate->answered ||
	    (report->verdict.kind && !(culprit && culprit->spec->validate && culprit->draft)))
		return;
	candidate->answered = true;
	candidate->culprit = report->verdict.kind ? culprit : NULL;
	candidate->code = report->verdict.code;
	task_wake(task);
}

/* A command sees all the new files, so it can be blamed for its own only once they are alone. */
static void take_failure(struct task *task)
{
	struct candidate *candidate = &task->candidate;
	struct digest change = digest_random();
	AUTO_FREE char *cause = change_describe_failure(FAILURE_VALIDATE, candidate->code,
							candidate->culprit->spec->name);

	if (mark_from(task, candidate->culprit) && !candidate->one_by_one) {
		candidate->one_by_one = true;
		return;
	}
	EACH_BLOCK(task, block)
		if (block->marked)
			rejection_add(task, block, block->draft, &change, false, cause);
}

msec_t candidate_review(struct task *task)
{
	struct candidate *candidate = &task->candidate;

	if (!candidate->name)
		return NEVER;
	if (candidate->answered && candidate->culprit) {
		take_failure(task);
	} else if (candidate->answered) {
		EACH_BLOCK(task, block)
			block->validated |= block_draft_is_due(block);
		task->was_behind |= task->was_whole;
	} else if (candidate->deadline <= timer_now()) {
		candidate->unanswered = true;
	} else if (notifiers_are_present(task) && haste_at(task) > timer_now()) {
		return msec_min(candidate->deadline, haste_at(task));
	}
	candidate_withdraw(task);
	return NEVER;
}
