/* Decides when drafts become a generation. */
#include "backend/base/log.h"
#include "fs/task/internal.h"

/* How long a draft waits for fetches that began with it, so that they make one generation. */
#define SETTLE_LIMIT SECOND
#define STREAM_GAP 250
#define STREAM_LIMIT (5 * SECOND)
/* A block stops postponing others this long before the lease that they share ends. */
#define POSTPONE_MARGIN (3 * SECOND / 2)

bool commit_due(const struct task *task)
{
	for (size_t i = 0; i < task->spec->block_count; i++)
		if (block_draft_is_due(&task->blocks[i]))
			return true;
	return task->must_publish || task->went_back;
}

/* Notes the superseded leases that `block` must go on showing. Returns when that first lapses. */
static msec_t note_stuck_leases(const struct block *block, struct map *stuck)
{
	msec_t lapse = NEVER;

	for (size_t i = 0; i < block->use_count && !block->frozen; i++) {
		const struct use *use = &block->uses[i];
		struct lease_view lease;

		if (!use->shown)
			continue;
		lease = lease_view(use->shown);
		if (!lease.minted || !lease.superseded || (lease.condemned && block->hold) ||
		    lease.end - POSTPONE_MARGIN <= timer_now())
			continue;
		map_put(stuck, &use->secret, sizeof(use->secret), use->shown);
		if (lease.end < NEVER)
			lapse = msec_min(lapse, lease.end - POSTPONE_MARGIN);
	}
	return lapse;
}

static bool draft_leaves_behind(const struct block *block, const struct map *stuck)
{
	for (size_t i = 0; i < block->use_count; i++) {
		const struct use *use = &block->uses[i];
		const struct lease *lease = map_get(stuck, &use->secret, sizeof(use->secret));

		/* A block that is on the new lease already has nothing to wait for. */
		if (use->asked && lease && lease != use->seen && use->shown != use->seen)
			return true;
	}
	return false;
}

static struct block *writer_of(const struct task *task, const struct block *block)
{
	return &task->blocks[block->spec->writer - task->spec->blocks];
}

/* The files of one template advance together, though each is rendered by itself. */
static void postpone_written(struct task *task)
{
	EACH_BLOCK(task, block) {
		block->marked = false;
		if (block->spec->writer && block->wanted && !block->frozen)
			writer_of(task, block)->marked |= block->must_render || block->render_error;
	}
	EACH_BLOCK(task, block) {
		block->postponed = block->spec->writer && writer_of(task, block)->marked &&
				   block->output && block->draft && !block->hold;
		if (block->postponed && !block->trouble_since)
			block->trouble_since = timer_now();
	}
}

/* Files that share a lease advance together: one that cannot keeps the others where they are. */
static msec_t postpone(struct task *task)
{
	struct map stuck = { 0 };
	msec_t lapse = NEVER;

	postpone_written(task);
	EACH_BLOCK(task, block)
		if (!block_draft_is_due(block))
			lapse = msec_min(lapse, note_stuck_leases(block, &stuck));
	for (bool spreading = stuck.count > 0; spreading;) {
		spreading = false;
		for (size_t i = 0; i < task->spec->block_count; i++) {
			struct block *block = &task->blocks[i];

			if (!block_draft_is_due(block) || !draft_leaves_behind(block, &stuck))
				continue;
			block->postponed = spreading = true;
			if (!block->trouble_since)
				block->trouble_since = timer_now();
			lapse = msec_min(lapse, note_stuck_leases(block, &stuck));
		}
	}
	map_clear(&stuck, NULL);
	return lapse;
}

static struct digest layout_of(const struct task *task)
{
	const struct task_spec *spec = task->spec;
	AUTO_JSON json_t *settings = json_object();
	AUTO_BUF struct buf text = { 0 };

	manifest_add_settings(spec, settings);
	if (json_object_size(settings))
		json_write(&text, settings);
	buf_printf(&text, "%u %u %d %d %lld", spec->uid, spec->gid, spec->has_group,
		   spec->kill_signal, (long long)spec->kill_timeout_ms);
	for (size_t i = 0; i < spec->block_count; i++) {
		buf_add_char(&text, task->blocks[i].output ? '+' : '-');
		json_write(&text, spec->blocks[i].json);
	}
	return digest_bytes(&task->salt, text.data, text.len);
}

static bool has_something_to_show(const struct task *task)
{
	for (size_t i = 0; i < task->spec->block_count; i++)
		if (task->blocks[i].output)
			return true;
	return task->current || blocks_are_complete(task);
}

static void add_generation(struct task *task)
{
	AUTO_BUF struct buf variables = { 0 };

	task->current = generation_add(task, task_generation(task) + 1);
	task_write_environ(task, &variables);
	task->current->environment = digest_bytes(&task->salt, buf_str(&variables), variables.len);
	log_debug("task %s: generation %llu", task->spec->name,
		  (unsigned long long)task->current->number);
}

static bool accept(struct task *task, struct block *block)
{
	struct output *draft = block->draft;

	if (!block_draft_differs(block))
		return block_accept_draft(block);
	going_back_remember(task, block);
	change_note(task, block, block->output);
	/* It was rendered before the files that it follows were shown. */
	if (block->rejection) {
		block->draft = output_restamp(draft, block->output, &task->salt);
		output_unref(draft);
	}
	return block_accept_draft(block);
}

static void commit(struct task *task)
{
	bool differs = task->went_back, relaid = task->must_publish;

	EACH_BLOCK(task, block) {
		if (block_draft_is_due(block)) {
			relaid |= !block->output;
			differs |= accept(task, block);
		}
	}
	task->was_whole |= blocks_are_complete(task);
	if (relaid) {
		struct digest layout = layout_of(task);

		differs |= !digest_equal(&layout, &task->layout);
		task->layout = layout;
	}
	if (differs && has_something_to_show(task))
		add_generation(task);
	if (task->current) {
		generation_take_leases(task);
		record_save(task);
	}
	task->publishing = differs || task->must_publish;
	task->must_publish = task->went_back = false;
	block_clear(&task->leftovers);
	task->drafts_since = 0;
}

bool commit_can_wait(const struct task *task)
{
	return !task->current && !task->awaited && timer_now() < task->starting_until;
}

msec_t commit_drafts(struct task *task)
{
	msec_t fetching_since = owner_fetching_since(task->owner), lapse, settled_at;
	bool in_haste;

	if (task->publishing || task->render)
		return NEVER;
	/* A notifier is waiting to hear what to start its process on. */
	in_haste = going_back_judge(task);
	if (in_haste)
		candidate_withdraw(task);
	lapse = candidate_review(task);
	if (task->candidate.name)
		return lapse;
	access_drop_unsourced(task);
	lapse = rejection_review(task);
	lapse = msec_min(lapse, candidate_hold(task, in_haste));
	lapse = msec_min(lapse, postpone(task));
	if (!commit_due(task)) {
		task->drafts_since = 0;
		return lapse;
	}
	if (!task->drafts_since)
		task->drafts_since = timer_now();
	settled_at = msec_min(task->drafts_since, fetching_since) + SETTLE_LIMIT;
	/* A large task's first values come as a long stream, which is worth one generation. */
	if (!task->shown_complete)
		settled_at = msec_max(settled_at, msec_min(task->rendered_at + STREAM_GAP,
							   task->drafts_since + STREAM_LIMIT));
	/* Or at a large host's start, each secret of each task would make a generation. */
	if (settled_at <= timer_now() && commit_can_wait(task) &&
	    owner_is_being_served(task->owner))
		settled_at = timer_now() + SETTLE_LIMIT;
	if (fetching_since && timer_now() < settled_at && !task->resuming && !in_haste)
		return settled_at;
	task->resuming = false;
	if (candidate_offer(task))
		return timer_now();
	commit(task);
	return lapse;
}
