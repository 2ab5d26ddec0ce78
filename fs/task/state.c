/* Judges blocks by the table in docs/task-directory.md. */
#include "fs/task/internal.h"

#include <string.h>

static const char *const state_names[] = {
	"fresh", "stale", "pending", "expired", "withheld", "missing", "denied", "failed",
};

static const char set_aside_error[] =
	"set aside: the worker failed twice while working on this task; reload to try again";

static const char waiting_error[] = "its template waits for a list that is empty";

struct condition {
	enum secret_state state;
	const char *error;
	msec_t since; /* when it stopped being fresh */
	msec_t end;
	enum secret_state refusal; /* SECRET_MISSING or SECRET_DENIED, if that is why it is stale */
};

const char *secret_state_name(enum secret_state state)
{
	return state_names[state];
}

static void worsen(struct condition *condition, enum secret_state state, const char *error,
		   msec_t since)
{
	if (state > condition->state || (state == condition->state && !condition->error)) {
		condition->state = state;
		condition->error = error ? error : condition->error;
	}
	if (since)
		condition->since = msec_min(condition->since, since);
}

msec_t use_end(const struct use *use)
{
	if (use->shown)
		return lease_view(use->shown).end;
	return use->in_output && use->ended_by ? use->ended_by : NEVER;
}

static void judge_use(const struct block *block, const struct use *use, struct condition *condition)
{
	struct secret_view view = secret_view(use->secret);
	msec_t end = use_end(use);
	bool missing_is_an_answer = use->in_output && !use->shown && block_misses(block, &view);

	condition->end = msec_min(condition->end, end);
	if (use->asked && !block->frozen && view.state != SECRET_FRESH && view.error &&
	    !missing_is_an_answer) {
		worsen(condition, SECRET_STALE, view.error, view.trouble_since);
		if (view.withdrawn || view.state == SECRET_MISSING)
			condition->refusal = SECRET_MISSING;
		else if (view.denied || view.state == SECRET_DENIED)
			condition->refusal = SECRET_DENIED;
	}
	if (end <= timer_now())
		worsen(condition, SECRET_EXPIRED, view.error ? view.error : view.delay, end);
}

const char *state_of_hold(const struct block *block)
{
	if (block->hold == HOLD_UNCHECKED)
		return "its new value waits for a notifier to validate it";
	/* Also while it is being tried again. */
	if (block_is_rejected(block) ||
	    (block->rejection && block->draft == block->rejection->output &&
	     block_draft_differs(block)))
		return block->rejection->error;
	return NULL;
}

static struct condition judge_shown(const struct task *task, const struct block *block)
{
	struct condition condition = { .state = SECRET_FRESH, .since = NEVER, .end = NEVER };

	if (block->render_error)
		worsen(&condition, SECRET_STALE, block->render_error, block->trouble_since);
	if (state_of_hold(block))
		worsen(&condition, SECRET_STALE, state_of_hold(block),
		       block->rejection ? block->rejection->since : block->trouble_since);
	if (task->publish_error)
		worsen(&condition, SECRET_STALE, task->publish_error, 0);
	if (block->postponed)
		worsen(&condition, SECRET_STALE,
		       "shares a lease or a template with a file that cannot be rendered or is "
		       "held back",
		       block->trouble_since);
	for (size_t i = 0; i < block->use_count; i++)
		judge_use(block, &block->uses[i], &condition);
	if (block->waiting_since)
		worsen(&condition, SECRET_STALE, waiting_error, block->waiting_since);
	if (condition.state == SECRET_EXPIRED && !condition.error)
		condition.error = "its lease has ended";
	if (condition.since + task->spec->max_stale_ms <= timer_now())
		condition.state = SECRET_WITHHELD;
	return condition;
}

/* A missing secret may be one that the template can do without, until all others are known. */
static struct condition judge_unshown(const struct block *block)
{
	struct condition condition = { .state = SECRET_PENDING, .since = NEVER, .end = NEVER };
	const char *missing = NULL;
	bool undecided = block->draft || block->rendering || block_needs_render(block);

	if (block->render_error && !block->draft)
		worsen(&condition, SECRET_FAILED, block->render_error, 0);
	if (block_is_rejected(block))
		worsen(&condition, SECRET_FAILED, block->rejection->error, 0);
	for (size_t i = 0; i < block->use_count; i++) {
		struct secret_view view = secret_view(block->uses[i].secret);

		if (view.lease)
			continue;
		undecided |= view.state == SECRET_PENDING;
		if (view.state != SECRET_MISSING)
			worsen(&condition, view.state, view.error ? view.error : view.delay, 0);
		else if (!missing)
			missing = view.error ? view.error : "no such secret";
	}
	if (missing && !undecided)
		worsen(&condition, SECRET_MISSING, missing, 0);
	if (block->waiting_since)
		worsen(&condition, SECRET_PENDING, waiting_error, 0);
	return condition;
}

enum secret_state state_of_source(const struct block *block)
{
	return judge_unshown(block).state;
}

static struct condition judge(const struct task *task, const struct block *block)
{
	struct condition condition =
		block->output ? judge_shown(task, block) : judge_unshown(block);

	if (task->set_aside)
		worsen(&condition, block->output ? SECRET_STALE : SECRET_FAILED, set_aside_error,
		       0);
	return condition;
}

/* An outage has its own line, and so has a rendering that fails. */
static void log_change(struct task *task, struct block *block, const struct condition *condition)
{
	enum secret_state news =
		condition->state == SECRET_STALE ? condition->refusal : condition->state;

	if (condition->state == SECRET_PENDING || news == block->logged ||
	    (condition->state == SECRET_STALE && !news))
		return;
	if (news == SECRET_FRESH)
		task_log(task, block, LOG_LEVEL_INFO, "fresh, no longer %s",
			 secret_state_name(block->logged));
	else if (news != SECRET_FAILED || condition->error != block->render_error)
		task_log(task, block, LOG_LEVEL_WARN, "%s%s: %s", secret_state_name(news),
			 news == SECRET_WITHHELD            ? ", past max_stale"
			 : condition->state == SECRET_STALE ? ", so its last value stays"
							    : "",
			 condition->error ? condition->error : "no cause is known");
	block->logged = news;
}

msec_t state_update(struct task *task)
{
	msec_t next = NEVER;

	task->state = task->set_aside ? SECRET_FAILED : SECRET_FRESH;
	task->usable = !task->set_aside;
	task->withheld = 0;
	for (size_t i = 0; i < task->spec->block_count; i++) {
		struct block *block = &task->blocks[i];
		struct condition condition = judge(task, block);

		log_change(task, block, &condition);
		block->withheld = condition.state == SECRET_WITHHELD;
		if (block->wanted && condition.state > task->state)
			task->state = condition.state;
		task->usable &= block->spec->lazy || condition.state <= SECRET_STALE;
		task->withheld += condition.state == SECRET_WITHHELD;
		if (condition.end > timer_now())
			next = msec_min(next, condition.end);
		if (condition.state != SECRET_WITHHELD)
			next = msec_min(next, condition.since + task->spec->max_stale_ms);
	}
	return next;
}

static struct block_view view_of(const struct task *task, const struct block *block)
{
	struct condition condition = judge(task, block);

	return (struct block_view){
		.spec = block->spec,
		.output = block->output,
		.candidate = task->candidate.name ? candidate_output(block) : NULL,
		.absent = block->output && !block->output->file_count && block->use_count &&
			  !block->uses[0].shown,
		.state = condition.state,
		.error = condition.error,
		.end = condition.end,
		.since = block->since,
		.lost = block->lost,
	};
}

struct block_view task_block(const struct task *task, size_t index)
{
	return view_of(task, &task->blocks[index]);
}

struct block_view task_block_at(const struct task *task, const char *path)
{
	const struct block *block = map_get_str(&task->blocks_by_name, path);
	const char *slash = strrchr(path, '/');

	if (!block && slash)
		block = map_get(&task->blocks_by_name, path, (size_t)(slash - path));
	return block ? view_of(task, block) : (struct block_view){ .end = NEVER };
}

/* Any block without a value is worse than any with one, unless that is withheld. */
static int rank(struct block_view block)
{
	if (block.state == SECRET_WITHHELD)
		return 2 * SECRET_FAILED + 1;
	return (int)block.state + (block.output ? 0 : SECRET_FAILED);
}

struct block_view task_environment(const struct task *task)
{
	struct block_view worst = { .end = NEVER };
	bool lost = false;

	for (size_t i = 0; i < task->spec->block_count; i++) {
		struct block_view block;

		if (!task->blocks[i].spec->sets_env)
			continue;
		block = task_block(task, i);
		lost |= block.lost;
		if (!worst.spec || rank(block) > rank(worst))
			worst = block;
	}
	worst.absent = false;
	worst.lost = lost;
	worst.since = task->environment_since;
	return worst;
}

enum secret_state task_state(const struct task *task)
{
	return task->state == SECRET_FRESH && !task->shown_complete ? SECRET_PENDING : task->state;
}

bool task_ready(const struct task *task)
{
	return task->usable && task->shown_complete;
}

size_t task_withheld(const struct task *task)
{
	return task->withheld;
}
