/* A task's life, and the step that moves it on: render, commit, publish, judge. */
#include "backend/provider/table.h"
#include "fs/task/internal.h"

#include <errno.h>

/* So that reports cannot keep the loop busy with writing a large sandbox's record. */
#define SAVED_BYTES_PER_MS (16 * 1024)

static void set_in_hand(const struct task_host *host, const char *name)
{
	if (host->in_hand)
		host->in_hand(name);
}

static bool may_render(const struct task *task)
{
	return !task->render && !task->set_aside && !task->candidate.name;
}

static msec_t next_recheck(const struct task *task)
{
	msec_t next = NEVER;

	for (size_t i = 0; i < task->spec->block_count && may_render(task); i++)
		if (task->blocks[i].recheck_at && !task->blocks[i].frozen)
			next = msec_min(next, task->blocks[i].recheck_at);
	return next;
}

/* Rendering goes first so that drafts are current, unless it would keep them waiting for ever. */
static msec_t advance(struct task *task)
{
	bool overdue = task->drafts_since && timer_now() > task->drafts_since + SECOND;
	msec_t next = NEVER;

	overdue &= !commit_can_wait(task);
	/* What has changed while a candidate was out is rendered as soon as that is over. */
	overdue |= task->candidate.name != NULL;
	if (!task->drafts_since && commit_due(task))
		task->drafts_since = timer_now();
	if (overdue)
		next = commit_drafts(task);
	if (may_render(task))
		render_start(task, task_wake);
	return overdue ? next : commit_drafts(task);
}

static msec_t follow_notifiers(struct task *task)
{
	msec_t next = notifiers_review(task);
	msec_t save_at = task->saved_at + (msec_t)task->weight / SAVED_BYTES_PER_MS;

	next = msec_min(next, group_review(task));
	going_back_review(task);
	applied_review(task);
	if (task->unsaved && save_at <= timer_now())
		record_save(task);
	return task->unsaved ? msec_min(next, save_at) : next;
}

static void on_step(struct timer *timer)
{
	struct task *task = container_of(timer, struct task, step);
	bool was_publishing = task->publishing;
	msec_t next;

	set_in_hand(task->host, task->spec->name);
	task->stepped_at = timer_now();
	next = advance(task);
	if (task->publishing && !was_publishing)
		task->observer->publish(task->observer);
	next = msec_min(msec_min(next, state_update(task)), next_recheck(task));
	timer_set_by(timer, msec_min(next, follow_notifiers(task)), on_step);
	task->observer->changed(task->observer);
	budget_update(task);
	set_in_hand(task->host, NULL);
}

static void on_secret_changed(void *context, struct secret *secret UNUSED)
{
	task_wake(context);
}

static struct owner_spec owner_spec_of(const struct task *task, const struct task_setup *setup)
{
	const struct task_spec *spec = setup->spec;
	struct owner_spec owner = {
		.id = task->id,
		.task = spec->name,
		.refresh_interval_ms = spec->refresh_interval_ms,
		.kill_timeout_ms = spec->kill_timeout_ms,
	};

	for (size_t i = 0; i < PROVIDER_KINDS; i++) {
		json_t *auth = spec->auth[i];

		if (!auth && spec->sandboxed)
			auth = provider_anonymous_login((enum provider_kind)i);
		if (auth)
			owner.sources[i] = (struct source){ setup->sources[i].server, auth, true };
		else if (!spec->sandboxed)
			owner.sources[i] = setup->sources[i];
	}
	return owner;
}

static void make_blocks(struct task *task, struct task_spec *spec)
{
	task->spec = spec;
	task->blocks = xcalloc(spec->block_count, sizeof(*task->blocks));
	for (size_t i = 0; i < spec->block_count; i++) {
		task->blocks[i].spec = &spec->blocks[i];
		map_put_str(&task->blocks_by_name, spec->blocks[i].name, &task->blocks[i]);
	}
}

static void start_blocks(struct task *task)
{
	task->starting_until = timer_now() + task->spec->startup_timeout_ms;
	owner_hurry(task->owner, task->starting_until);
	task->access_revision++;
	access_review(task);
	group_join(task);
	for (size_t i = 0; i < task->spec->block_count && !task->set_aside; i++)
		if (task->blocks[i].wanted || !task->blocks[i].spec->lazy)
			block_start(task, &task->blocks[i]);
	task->must_publish = true;
	task->shown_complete &= blocks_are_complete(task);
	budget_update(task);
	state_update(task);
	task_wake(task);
}

struct task *task_open(const struct task_host *host, const char *id, const struct task_setup *setup,
		       const struct stored_record *stored, struct task_observer *observer)
{
	struct task *task = NEW(struct task);
	struct owner_spec owner;

	set_in_hand(host, setup->spec->name);
	task->host = host;
	task->observer = observer;
	task->id = xstrdup(id);
	task->salt = digest_random();
	task->on_step = on_step;
	task->opened_at = timer_now();
	TAILQ_INIT(&task->generations);
	TAILQ_INIT(&task->notifiers);
	make_blocks(task, setup->spec);
	owner = owner_spec_of(task, setup);
	task->owner = owner_open(host->engine, &owner, on_secret_changed, task);
	budget_open(task);
	if (stored)
		record_restore(task, stored);
	start_blocks(task);
	/* The salt goes ahead of the values: under another, notifiers take them all for changed. */
	if (!stored)
		record_save(task);
	set_in_hand(host, NULL);
	return task;
}

static void carry_over(struct block *block, struct block *old, bool same_surroundings)
{
	const struct block_spec *spec = block->spec;
	bool same_spec = json_equal(spec->json, old->spec->json);

	*block = *old;
	*old = (struct block){ .spec = old->spec };
	block->spec = spec;
	block->frozen &= same_spec;
	block->inherited |= !block->frozen && !(same_spec && same_surroundings);
	block->rendering = false;
	block_drop_draft(block);
	if (block->rejection && !same_spec)
		block->rejection->lifted = true;
	for (struct block *earlier = block->earlier; earlier; earlier = earlier->earlier) {
		earlier->spec = spec;
		earlier->inherited |= !(same_spec && same_surroundings);
	}
}

/* A block of the same name and kind goes on; any other starts afresh. */
static void carry_blocks_over(struct task *task, const struct task *old)
{
	bool same_surroundings = task->spec->provider == old->spec->provider &&
				 json_equal(task->spec->env, old->spec->env);

	for (size_t i = 0; i < task->spec->block_count; i++)
		task->blocks[i].since = task->current ? task_generation(task) + 1 : 0;
	for (size_t i = 0; i < old->spec->block_count; i++) {
		const struct block_spec *was = old->blocks[i].spec;
		struct block *block = map_get_str(&task->blocks_by_name, was->name);
		bool goes_on = block && block->spec->is_file == was->is_file;

		if (!goes_on || (was->sets_env && !block->spec->sets_env))
			access_end(task, &old->blocks[i]);
		if (goes_on)
			carry_over(block, &old->blocks[i], same_surroundings);
	}
}

void task_update(struct task *task, const struct task_setup *setup)
{
	struct owner_spec owner = owner_spec_of(task, setup);
	struct task old = *task;

	candidate_withdraw(task);
	owner_update(task->owner, &owner);
	task->blocks_by_name = (struct map){ 0 };
	task->render = NULL;
	task->set_aside = false;
	make_blocks(task, setup->spec);
	carry_blocks_over(task, &old);
	if (!json_equal(json_object_get(task->spec->json, "ready"),
			json_object_get(old.spec->json, "ready")) &&
	    old.spec->ready_timeout_ms)
		rejection_lift(task, NULL);
	start_blocks(task);
	for (size_t i = 0; i < task->spec->block_count; i++)
		task->blocks[i].must_render = task->blocks[i].wanted;
	for (size_t i = 0; i < old.spec->block_count; i++)
		block_move_uses(&old.blocks[i], &task->leftovers);
	free(old.blocks);
	map_clear(&old.blocks_by_name, NULL);
	render_release_spec(&old);
}

void task_set_sources(struct task *task, const struct source *sources)
{
	struct owner_spec owner = owner_spec_of(task, &(struct task_setup){ task->spec, sources });

	owner_update(task->owner, &owner);
	access_review(task);
	/* The engine has forgotten the blocks' own intervals. */
	for (size_t i = 0; i < task->spec->block_count; i++)
		for (size_t j = 0; j < task->blocks[i].use_count; j++)
			block_ask_interval(&task->blocks[i], &task->blocks[i].uses[j]);
	task_wake(task);
}

static void release_all(struct task *task)
{
	for (size_t i = 0; i < task->spec->block_count; i++)
		block_clear(&task->blocks[i]);
	block_clear(&task->leftovers);
	while (!TAILQ_EMPTY(&task->generations))
		generation_free(TAILQ_FIRST(&task->generations));
	render_release_spec(task);
}

static void free_task(struct task *task)
{
	timer_cancel(&task->step);
	map_clear(&task->blocks_by_name, NULL);
	budget_close(task);
	notifiers_free(task);
	candidate_withdraw(task);
	free(task->restart_refusal);
	free(task->publish_error);
	free(task->blocks);
	free(task->id);
	free(task);
}

void task_close(struct task *task)
{
	AUTO_FREE char *record = task_record_name(task->id);

	group_leave(task);
	release_all(task);
	owner_close(task->owner);
	task->host->records->remove(task->host->records, record);
	free_task(task);
}

void task_abandon(struct task *task)
{
	group_abandon(task);
	release_all(task);
	free_task(task);
}

void task_set_aside(struct task *task)
{
	task->set_aside = true;
	record_save(task);
	task_wake(task);
}

void task_retry(struct task *task)
{
	owner_retry_denied(task->owner);
	if (!task->set_aside)
		return;
	task->set_aside = false;
	start_blocks(task);
}

void task_published(struct task *task)
{
	task->publishing = false;
	if (!task->must_publish)
		task->shown_complete = blocks_are_complete(task);
	generation_supersede_older(task);
	task_wake(task);
}

void task_set_publish_error(struct task *task, const char *error)
{
	if (streq(task->publish_error, error))
		return;
	if (error)
		log_warn("task %s: %s", task->spec->name, error);
	else
		log_info("task %s: its files are published again", task->spec->name);
	free(task->publish_error);
	task->publish_error = xstrdup(error);
	task_wake(task);
}

void task_republish(struct task *task)
{
	task->must_publish = true;
	task_wake(task);
}

void task_refresh(struct task *task)
{
	for (size_t i = 0; i < task->spec->block_count; i++)
		task->blocks[i].must_render |= task->blocks[i].recheck_at != 0;
	owner_refresh(task->owner);
	rejection_lift(task, NULL);
	task_wake(task);
}

static void rotate_block(struct task *task, const struct block *block, bool revoke_now)
{
	AUTO_FREE struct secret **secrets = NULL;
	size_t count = 0;

	for (size_t i = 0; i < block->use_count; i++)
		*PUSH(secrets, count) = block->uses[i].secret;
	owner_rotate_some(task->owner, secrets, count, revoke_now);
}

int task_rotate(struct task *task, const char *name, bool revoke_now, struct err *err)
{
	const struct block *block = name ? map_get_str(&task->blocks_by_name, name) : NULL;

	if (name && !block)
		return err_code(err, ENOENT, "no block is named \"%.200s\"", name);
	if (block)
		rotate_block(task, block, revoke_now);
	else
		owner_rotate(task->owner, revoke_now);
	rejection_lift(task, block);
	task_wake(task);
	return 0;
}

void task_want(struct task *task, const char *name, msec_t until)
{
	struct block *block = name ? map_get_str(&task->blocks_by_name, name) : NULL;

	if (commit_can_wait(task))
		task_wake(task);
	task->awaited = true;
	if (until > task->starting_until) {
		task->starting_until = until;
		owner_hurry(task->owner, until);
	}
	if (block && !block->wanted) {
		block_start(task, block);
		task_wake(task);
	}
}

static bool is_busy(const struct block *block)
{
	return block_needs_render(block) || block_awaits_answer(block) ||
	       (block->hold == HOLD_REJECTED && !block_is_rejected(block)) ||
	       (block->hold == HOLD_BRIEFLY && block->output);
}

bool task_settled(const struct task *task, const char *only, char **error)
{
	const char *failure;

	*error = NULL;
	if (task->set_aside) {
		*error = xstrdup("the task is set aside; reload to try again");
		return true;
	}
	if (owner_request_pending(task->owner, &failure) || task->render || task->publishing ||
	    commit_due(task))
		return false;
	EACH_BLOCK(task, block)
		if (is_busy(block))
			return false;
	*error = xstrdup(failure);
	EACH_BLOCK(task, block) {
		if (*error || (only && !streq(only, block->spec->name)))
			continue;
		if (block->render_error)
			*error = xstrdup(block->render_error);
		else if (state_of_hold(block))
			*error = xasprintf("%s: %s", block->spec->name, state_of_hold(block));
	}
	if (!*error)
		*error = xstrdup(task->publish_error);
	return true;
}

const struct task_spec *task_spec(const struct task *task)
{
	return task->spec;
}
